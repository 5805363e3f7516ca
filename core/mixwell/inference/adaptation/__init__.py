"""What warm-up learns from a window of steps: the preconditioner, the step size, and when to stop."""
