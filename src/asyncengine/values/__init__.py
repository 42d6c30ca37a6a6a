"""Types, values, conversion and codecs."""
