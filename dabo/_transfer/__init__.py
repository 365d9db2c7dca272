"""Earlier runs: finding and reading them, and what is kept of each."""
