"""Runs the user's commands on a version, and decides what their output proves."""
