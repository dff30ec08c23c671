"""Networks that give a text one number: trained judges and reward models. Importing this loads no heavy package."""

from thinktree.models.scorer.manifest import MANIFEST, Manifest
from thinktree.models.scorer.scorer import Scorer

__all__ = ["MANIFEST", "Manifest", "Scorer"]
