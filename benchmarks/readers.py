"""Whether replies are read in linear time: python benchmarks/readers.py

Every task and judge gets replies that repeat one short piece, at two sizes, and the time is the processor's.
"""

import argparse
import itertools
import logging
import time

import thinktree
from thinktree import Model, Reply, Sample
from thinktree.core.answers import same_answer
from thinktree.tasks.code.program import read_program, read_spec

PIECES = [
    *("\n", " ", " \n", "\t", "1", "1 ", "1,", "1.", "a", "a ", "a\n", ".", ". ", "*", "**a", "`", "```\n", "(", "{"),
    *("[", "-", "- ", "#", "=", "1 + ", "1 = ", ":", ":\n", "\\", "\\boxed{", "answer: ", "A:\n", "<think>", "not "),
    *("is ", "$"),
]
FRAMES = ["{}x", "Answer: {}x", "Step 1{}x\nAnswer: 4", "sure{}?", "A: 4{}\nx", "```python\n{}x"]
CLUES = "\n".join(f"A clue {n}" for n in range(10))
ONE = {"depth": 1, "branch": 1, "samples": 1, "method": "beam"}
SEARCHES = {
    "chain": ("How many are 2 + 2?", {"method": "guarded-vote", "samples": 2}),
    "prose": ("Explain it.", {"method": "cot"}),
    "value": ("How many?", ONE | {"judge": "value"}),
    "vote": ("How many?", ONE | {"judge": "vote", "branch": 2}),
    "list": ("How many?", ONE | {"judge": "value", "proposer": "list"}),
    "schema": ("Which?", {"schema": {"type": "object"}, "method": "io"}),
    "check": ("Which?", {"check": lambda problem, answer: False, "method": "io"}),
    "game24": ("4 9 10 13", ONE | {"task": "game24", "proposer": "list", "judge": "value"}),
    "game24 whole": ("4 9 10 13", {"task": "game24", "method": "cot"}),
    "crossword": (CLUES, ONE | {"task": "crossword"}),
    "crossword whole": (CLUES, {"task": "crossword", "method": "cot"}),
    "writing": ("It rained. We left. He sang. They slept.", {"task": "writing", "method": "cot"}),
}


class Parrot(Model):
    def __init__(self, text):
        self.text = text

    async def complete(self, request):
        return Reply(tuple(Sample(self.text + "!" * at) for at in range(len(request.seeds))), 1, 1)


def searcher(problem, options):
    return lambda text: thinktree.solve(problem, model=Parrot(text), seed=0, store=False, **options)


def seconds(read, text, repeats):
    def once():
        start = time.process_time()
        read(text)
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def main():
    spec = read_spec("def f(x):\n    pass")
    readers = {name: searcher(*search) for name, search in SEARCHES.items()}
    readers |= {"grade": lambda text: same_answer(text, "4"), "program": lambda text: read_program(spec, text)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=5000, help="characters of the smaller reply")
    parser.add_argument("--readers", nargs="+", default=[*readers], choices=readers)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| Reader | Longest, ms | Ratios above 15 |\n|---|---|---|")
    for name in args.readers:
        longest, steep = 0, []
        for frame, piece in itertools.product(FRAMES, PIECES):
            small, large = (frame.format(piece * (size // len(piece))) for size in (args.size, 10 * args.size))
            for repeats in (1, 5):  # a steep one is measured again, to rule out noise
                short, long = (seconds(readers[name], text, repeats) for text in (small, large))
                if long < 15 * short or long > 0.3:
                    break
            longest = max(longest, long)
            steep += [f"{frame.format(piece)!r} {long / short:.0f}"] * (long > 15 * short)
        print(f"| {name} | {1000 * longest:.0f} | {', '.join(steep) or 'none'} |", flush=True)


if __name__ == "__main__":
    main()
