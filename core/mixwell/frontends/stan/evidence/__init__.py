"""The constants that a Stan program drops, where its text shows that its priors are proper."""
