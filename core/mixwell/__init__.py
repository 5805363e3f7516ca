"""Bayesian inference in one process: model, density, draws, diagnostics."""
