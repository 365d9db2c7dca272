"""Search spaces: sampling them, and their configurations as numbers and as JSON."""
