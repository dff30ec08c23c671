"""Mini crosswords."""

from thinktree.tasks.crossword.board import BLANK, SLOTS, Board
from thinktree.tasks.crossword.task import Crossword

__all__ = ["BLANK", "SLOTS", "Board", "Crossword"]
