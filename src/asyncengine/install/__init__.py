"""Finding and installing providers and modules."""
