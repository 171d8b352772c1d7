"""Defaults that the command line shows, kept apart so that it need not import the tasks."""

SUGGESTIONS = 20
AUDIT_FOLDS = 4
#: Gross mistakes show under a rough model, so each fold trains for less than usual.
AUDIT_EFFORT = 0.25
