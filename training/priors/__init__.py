"""Where the forecasters' training tasks come from."""
