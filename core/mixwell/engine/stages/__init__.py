"""The stages of a fit: search, warm-up, sampling and bags. `base.py` has the shape that they share."""
