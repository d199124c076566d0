"""The primitives: the few strict ops, closed under differentiation, that every other op expands into.

A primitive neither broadcasts nor promotes. Backends run nothing else.
"""
