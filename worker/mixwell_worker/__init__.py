"""The Redis job store and the Celery workers that run jobs from it."""
