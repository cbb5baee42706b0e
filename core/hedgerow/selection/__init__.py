"""Choosing and judging models: honest scores, calibration and thresholds, search, and work that can be shared."""
