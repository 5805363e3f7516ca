"""A job as a resumable computation, the same in one process and on many workers."""
