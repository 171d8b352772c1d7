"""The labelling page and its local server: a thin front on `partwise.tasks.labelling`."""
