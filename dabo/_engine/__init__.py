"""The decision engine: events, the state folded from them, and the rules that read it."""
