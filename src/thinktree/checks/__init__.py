"""The checks that a user can name: a command, a JSON Schema, or a score."""
