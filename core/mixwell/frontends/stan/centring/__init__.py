"""Partial centring for Stan programs, as a change of coordinates around the program's own density.

The text names each `a ~ normal(mu, sigma)` among parameters, and gradients tell what `mu` and `sigma` are.
`model/centring/partial.py` describes the method. Any numbers give the same posterior, so an error in them
costs only speed.
"""
