"""Rewrites a Stan program, in Stan, wherever stanli would differ from the language or lose accuracy.

The rewritten program checks the sizes that stanli does not (`sizes`), has tail probabilities that do not
underflow (`tails`), and defines the functions that stanli lacks (`library`). `recovery` is a further version,
for draws in which a generated quantity fails.
"""
