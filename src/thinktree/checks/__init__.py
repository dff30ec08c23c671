"""The checks that a user can name: a command, or a JSON Schema."""
