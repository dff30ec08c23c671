"""What `improve` itself costs a candidate in a project of 5,000 files, and the disk that its copies take.

    python benchmarks/candidates.py [CANDIDATES]

The model answers at once and the command is `cat`, in the sandbox, so nearly all of the time is ours.
"""

import contextlib
import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

import thinktree

FILES = 5000


def main(candidates):
    with tempfile.TemporaryDirectory() as scratch:
        project, copies = Path(scratch, "project"), Path(scratch, "copies")
        for number in range(FILES):
            (file := project / f"package{number // 50}" / f"module{number}.py").parent.mkdir(
                parents=True, exist_ok=True
            )
            file.write_text("x = 1\n" * 300)
        (project / "n.txt").write_text("0\n")
        copies.mkdir()
        tempfile.tempdir = str(copies)
        numbers, marks, sizes = itertools.count(1), {}, {}

        def note(result):
            marks.setdefault(result.nodes, time.perf_counter())
            if (stage := result.nodes * 4 // candidates) not in sizes and result.nodes > 1:
                sizes[stage] = round(sum(file.lstat().st_size for file in copies.rglob("*")) / 1e6, 2)

        model = thinktree.ScriptedModel(lambda prompt, seed: f"```\n{next(numbers)}\n```")
        with contextlib.chdir(project):
            options = {"model": model, "steps": candidates, "store": Path(scratch, "store.db"), "on_progress": note}
            result = thinktree.improve("n.txt", maximize="mkdir -p out; date > out/$$; cat n.txt", **options)
        assert result.after == candidates, result.reason
        each = [1000 * (t2 - t1) / (n2 - n1) for (n1, t1), (n2, t2) in itertools.pairwise(marks.items()) if n1 > 1]
        cuts = statistics.quantiles(each, n=20)
        print(f"{statistics.median(each):.0f} ms a candidate (5% to 95%: {cuts[0]:.0f} to {cuts[-1]:.0f})")
        print(f"MB of copies at each quarter: {[*sizes.values()]}; files left: {len([*copies.iterdir()])}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
