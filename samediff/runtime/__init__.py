"""Running a graph: feeds, plans, functions, and the executor over NumPy kernels."""
