"""Draws a run."""
