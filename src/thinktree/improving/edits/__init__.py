"""Turns a model's reply into a new version of the files."""
