"""Real curves: reading, cleaning and storing them."""
