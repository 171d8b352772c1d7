"""Fitting a model's weights and its tree. Learners see only features and inference."""
