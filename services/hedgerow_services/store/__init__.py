"""Data sets, jobs and models in Redis. Only this package knows the keys; docs/redis-format.md lists them."""
