"""The values of a run, and the work that every kind of walk shares."""
