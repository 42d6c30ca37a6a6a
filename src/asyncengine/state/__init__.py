"""The state, its file format and its journal."""
