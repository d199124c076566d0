"""Showing a graph: as a table, as a NetworkX graph, and as a picture."""
