"""Whole jobs on a trained detector: predicting, tracking, suggesting, auditing and reporting."""
