"""Engine, Workspace and Run."""
