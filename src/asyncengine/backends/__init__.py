"""Where state is stored and locked."""
