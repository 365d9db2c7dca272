"""Small real training jobs whose learning curves `dabo collect` records."""
