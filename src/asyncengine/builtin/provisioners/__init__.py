"""The provisioners local-exec, remote-exec and file."""
