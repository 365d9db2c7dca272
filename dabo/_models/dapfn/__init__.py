"""DA-PFN: forecasts every trial of a search from its whole history."""
