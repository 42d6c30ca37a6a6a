"""Rehearsals of an apply against mocks, and pictures of any apply. Only its commands are public."""
