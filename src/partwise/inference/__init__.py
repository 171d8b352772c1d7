"""Exact inference on trees. Arrays in, arrays out; nothing here knows of files or learning."""
