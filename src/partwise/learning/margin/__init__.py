"""Max-margin learning after Kumar, Zisserman and Torr (2009): one problem, several solvers."""
