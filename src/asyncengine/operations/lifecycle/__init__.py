"""One instance's life cycle, the same for plugins, Python providers and mocks."""
