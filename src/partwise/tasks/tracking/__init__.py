"""Following objects through time: smoothing, identities and scene cuts."""
