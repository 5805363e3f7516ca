"""Finding modes, measuring them, and probing the tails around them."""
