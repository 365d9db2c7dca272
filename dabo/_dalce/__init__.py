"""DA-LCE: one curve's forecast, and its stopping rule."""
