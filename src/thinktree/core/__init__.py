"""Records, protocols and errors. Standard library only."""
