"""The files that a release promises to open again."""
