"""The apply graph and its walk."""
