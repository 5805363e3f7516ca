"""A model as a normalised joint density of its data and positions, which the evidence needs."""
