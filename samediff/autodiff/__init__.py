"""Differentiation: the reverse pass, the choice of loss, and the check against finite differences."""
