"""From a history to probabilities: what each trial may reach."""
