"""Model text: reads it, resolves its names, and lowers it with its data to a checked model."""
