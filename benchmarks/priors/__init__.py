"""How good the learned priors are, and how fast they are sampled."""
