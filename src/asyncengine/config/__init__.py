"""Modules and their blocks, loaded and checked."""
