"""The dense suite: many families, whose tasks each draw their own data and search space."""
