"""Runs a language model in this process. It knows nothing of searches."""
