"""The one pipeline from labels to a calibrated detector, which every recipe goes through."""
