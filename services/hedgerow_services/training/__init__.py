"""Queued training: checking a job, the Celery worker, and what it does with one."""
