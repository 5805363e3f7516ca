"""Log tail probabilities that need a loop, and that do not underflow."""
