"""Predicting over images and videos, and writing the results."""
