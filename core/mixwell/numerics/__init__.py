"""What all numerical code shares: array types, numba, and the C interface of a density."""
