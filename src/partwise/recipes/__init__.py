"""Recipes combine states, appearance, pair terms and a learner into a trained locator."""
