"""Which configurations a decision looks at, and how it scores them."""
