"""Whole jobs on a trained locator: predicting, tracking, suggesting, auditing and reporting."""
