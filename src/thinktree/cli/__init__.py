"""The `thinktree` command. Each command imports what it needs only when it runs, so that --help is quick."""

import logging
import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from thinktree.cli import bench, doctor, grade, runs, serve, solve, train, view
from thinktree.cli.output import Notices, complain
from thinktree.core.errors import ModelError, ThinktreeError

COMMANDS: tuple[Callable[..., int], ...] = (
    solve.solve,
    solve.resume,
    runs.runs,
    runs.show,
    view.view,
    runs.delete,
    grade.grade,
    bench.bench,
    doctor.doctor,
    serve.serve,
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit codes: 0 an answer, 1 no answer, 2 bad input, 3 the model or its server failed, 130 interrupted."""
    app = App(
        name="thinktree",
        help="Better answers from any language model, by searching over its thoughts inside a budget.",
        help_format="plaintext",
        default_parameter=Parameter(negative_iterable="", show_default=False),
        result_action="return_value",
    )
    for place, command in enumerate(COMMANDS):
        app.command(command, sort_key=place)
    app.command(train.commands(len(COMMANDS)))
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", dict)(errors="backslashreplace")
    log, notices = logging.getLogger("thinktree"), Notices()
    log.addHandler(notices)
    try:
        code = app(arguments, exit_on_error=False, print_error=False) or 0
        sys.stdout.flush()
        return int(code)
    except CycloptsError as error:
        complain(f"{error} See --help.")
        return 2
    except ThinktreeError as error:
        complain(str(error))
        return 3 if isinstance(error, ModelError) else 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    finally:
        log.removeHandler(notices)
