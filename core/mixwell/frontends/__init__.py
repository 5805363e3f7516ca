"""The three ways to write a model: model text, formulas and Stan."""
