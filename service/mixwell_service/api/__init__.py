"""The HTTP API. It checks, stores and reads; it never runs a model."""
