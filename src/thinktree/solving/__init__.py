"""`solve` and `resume`."""
