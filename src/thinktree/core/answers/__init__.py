"""The one reader of answers: it finds the answer in a reply, and tells when two answers are the same."""

from thinktree.core.answers.comparing import Ballots, equal, is_prose, same_answer
from thinktree.core.answers.finding import has_concluded, last_number, marked_answer

__all__ = ["Ballots", "equal", "has_concluded", "is_prose", "last_number", "marked_answer", "same_answer"]
