"""Proofreading a video's tracks: finding doubtful places, and correcting them."""
