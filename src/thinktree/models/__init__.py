"""Models answer requests: the embedded engine, servers, and plain functions."""
