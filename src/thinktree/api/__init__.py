"""Turns names and options into a run, and a run into a result."""
