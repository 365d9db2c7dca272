"""How the weights are made: corpus, priors, diffusion and training loops."""
