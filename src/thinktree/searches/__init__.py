"""Searches decide what to extend next, and know nothing of prompts, budgets or storage."""
