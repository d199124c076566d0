"""Java's op classes, which work in a graph and eagerly on arrays."""
