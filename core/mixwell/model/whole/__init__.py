"""Whole-number sites: which can be summed out of the density, and how."""
