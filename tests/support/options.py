"""For tests that go through many methods, since each refuses the options that it has no use for."""

from thinktree.config import effects
from thinktree.config.arguments import Arguments
from thinktree.config.resolution import resolve
from thinktree.config.session import Session


def taken(wanted, **given):
    """The given options, with those of the wanted ones that have an effect beside them."""
    plan = resolve(Arguments.of(given | wanted), Session(False))
    unused = effects.unused(plan)
    return given | {name: value for name, value in wanted.items() if name not in unused}
