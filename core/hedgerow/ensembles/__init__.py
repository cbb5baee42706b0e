"""Bagging, forests, boosting, voting and stacking over any Hedgerow model."""
