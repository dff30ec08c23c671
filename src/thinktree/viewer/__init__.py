"""Draws a run. Everything here takes its record: `Result.to_dict(tree=True)`."""

from thinktree.viewer.dot import to_dot
from thinktree.viewer.live import follow
from thinktree.viewer.page import to_html, to_json, to_notebook

__all__ = ["follow", "to_dot", "to_html", "to_json", "to_notebook"]
