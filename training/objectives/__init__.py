"""The batches that each forecaster learns from, and its loss."""
