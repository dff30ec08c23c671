"""One run: expanding, judging, the budget and the store."""
