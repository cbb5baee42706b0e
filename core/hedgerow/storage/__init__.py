"""Fitted models as plain arrays and JSON."""
