"""Normal effects under a normal likelihood: which can be integrated out, and the model that is left."""
