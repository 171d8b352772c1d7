"""The plain types that every other package shares."""
