"""Training: so far, the schemes that draw a variable's first value."""
