"""The files that may change: their lines, their definitions, and the parts that a failure is about."""
