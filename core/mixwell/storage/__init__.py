"""Draws and sampler states as bytes."""
