"""`improve`: a search over edits to the files of a project."""
