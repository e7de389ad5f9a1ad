"""Factorizations of V, pixels by images, into a basis W and codes H."""
