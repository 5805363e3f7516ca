"""Markov kernels, compiled by numba. `loop.py` says what shape a kernel has."""
