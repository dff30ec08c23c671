"""Tasks are the rules and prompts of one kind of problem."""
