"""The model language: grammar, checks, distributions and constraints."""
