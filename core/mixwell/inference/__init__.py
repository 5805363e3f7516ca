"""Kernels, adaptation and starts. They see a density and know nothing of models."""
