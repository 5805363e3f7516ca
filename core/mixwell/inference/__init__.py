"""Kernels, their adaptation and the search for modes. They see a density and know nothing of models."""
