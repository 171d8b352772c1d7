"""Overlays, pictures of models, and charts."""
