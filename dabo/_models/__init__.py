"""The two forecasters, what they share, and their bundled weights."""
