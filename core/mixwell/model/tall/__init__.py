"""Regressions on tall tables: a cheap expansion of the likelihood, and what makes sampling it exact."""
