"""Terms that score the pixels at each of a part's states."""
