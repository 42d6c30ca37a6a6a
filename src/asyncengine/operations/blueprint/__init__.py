"""The configuration as a graph: its objects, and what each waits for."""
