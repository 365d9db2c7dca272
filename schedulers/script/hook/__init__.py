"""The folder that a script gets on its PYTHONPATH."""
