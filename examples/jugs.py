"""A task as a class: measure some litres with two jugs. The rules keep every step legal.

thinktree solve "3 5 4" --task examples/jugs.py:Jugs
"""

from typing import NamedTuple

from thinktree import Illegal, InputError, Task


class State(NamedTuple):
    sizes: tuple[int, int]
    goal: int
    a: int = 0
    b: int = 0


class Jugs(Task):
    name = "jugs"
    max_depth = 12

    def defaults(self, embedded):
        return {"proposer": "legal", "width": 2}

    def start(self, problem):
        words = problem.split()
        if len(words) != 3 or not all(word.isdecimal() for word in words):
            raise InputError("Give two jug sizes and the litres to measure, as in '3 5 4'.")
        return State((int(words[0]), int(words[1])), int(words[2]))

    def moves(self, state):
        return list(self.outcomes(state))

    def step(self, state, thought):
        if thought not in (outcomes := self.outcomes(state)):
            raise Illegal(f"the moves are: {', '.join(outcomes)}")
        return State(state.sizes, state.goal, *outcomes[thought])

    def answer(self, state):
        return self.show(state) if state.goal in (state.a, state.b) else None

    def check(self, problem, answer):
        return True  # legal steps reached the goal

    def show(self, state):
        return f"A holds {state.a} of {state.sizes[0]} litres, B holds {state.b} of {state.sizes[1]}"

    def goal(self, node):
        return f"Get exactly {node.state.goal} litres into one jug. Moves: {', '.join(self.moves(node.state))}."

    def outcomes(self, state):
        (size_a, size_b), _, a, b = state
        to_b, to_a = min(a, size_b - b), min(b, size_a - a)
        return {
            "fill A": (size_a, b),
            "fill B": (a, size_b),
            "empty A": (0, b),
            "empty B": (a, 0),
            "pour A into B": (a - to_b, b + to_b),
            "pour B into A": (a + to_a, b - to_a),
        }
