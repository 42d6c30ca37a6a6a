"""One file for each group of commands. They import the engine only when they run."""
