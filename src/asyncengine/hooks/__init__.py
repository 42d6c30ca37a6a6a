"""Hooks and their events."""
