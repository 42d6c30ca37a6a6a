"""Validate, plan, apply, import and evaluate."""
