"""Measures, held-out splits and the fitting of calibration."""
