"""The built-in provider and provisioners."""
