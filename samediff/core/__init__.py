"""The graph and what it is made of: dtypes, symbolic sizes, variables, ops and errors."""
