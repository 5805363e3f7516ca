"""Scalars, vectors and matrices with named axes, over the compiler's flat nodes."""
