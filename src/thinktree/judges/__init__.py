"""Judges give a wave of states their values."""
