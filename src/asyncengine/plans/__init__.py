"""Planned changes and the plan file."""
