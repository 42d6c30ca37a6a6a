"""The plan walk."""
