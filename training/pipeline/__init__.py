"""From a recipe to weights: the stages, the training loop and the cluster."""
