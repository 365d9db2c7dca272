"""The priors that are learned from real curves."""
