"""The checked model, and all that is computed from it."""
