"""Error metrics, held-out splits and duplicate detection."""
