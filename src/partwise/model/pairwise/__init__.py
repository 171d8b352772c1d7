"""Terms that score a part's state against its parent's."""
