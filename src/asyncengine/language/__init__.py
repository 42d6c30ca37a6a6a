"""Expressions: the compiler, type constraints and built-in functions."""
