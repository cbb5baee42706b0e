"""The Python client. It imports neither Numba, scikit-learn, SciPy, Celery nor Redis."""
