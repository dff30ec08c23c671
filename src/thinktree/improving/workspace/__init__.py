"""Where commands run: a copy of the project, in a sandbox."""
