"""Proposers suggest the next thoughts for a wave of states."""
