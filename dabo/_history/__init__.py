"""What has happened in a search: its typed events, and the state folded from them."""
