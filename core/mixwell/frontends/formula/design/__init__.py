"""The design matrix: its columns, which of them the data can inform, and how large their effects may be."""
