"""Cross-validation that fits a finished job's model again, with some rows left out."""
