"""A subclass of each released base class, written as the released docs show. Never edit these to suit a change."""

import pytest

import thinktree
from thinktree import Illegal, Task


class Doubling(Task):
    def __init__(self, width=None):
        self.given = width

    def defaults(self, embedded):
        return super().defaults(embedded) | {"proposer": "legal", "width": 2 if embedded else 8}

    def start(self, problem):
        return 1, int(problem)

    def moves(self, state):
        return ["double", "add 1"]

    def step(self, state, thought):
        if thought not in self.moves(state):
            raise Illegal("only 'double' and 'add 1' are allowed")
        number, goal = state
        return (number * 2 if thought == "double" else number + 1), goal

    def answer(self, state):
        return str(state[0]) if state[0] >= state[1] else None

    def partial_answer(self, state):
        return super().partial_answer(state) or f"got to {state[0]}"

    def oracle(self, state):
        return float(state[0] in (1, 2, 4, 5, 10))

    def check(self, problem, answer):
        return super().check(problem, answer) or answer == problem

    def grade(self, problem, answer, target):
        return super().grade(problem, answer, target or problem)


class Greedy(thinktree.Search):
    async def search(self, run):
        frontier = [run.root]
        while frontier and not run.done:
            children = await run.expand(frontier, 4)
            await run.judge(children)
            frontier = run.keep_best(children, 1)


class Twice(thinktree.Search):
    async def search(self, run):
        first, second = await run.attempt([run.root], 2)
        run.prune(first, "the second is fresher")
        return second


class Backwards(thinktree.Proposer):
    async def propose(self, run, wanted):
        return [[thinktree.Thought(move) for move in run.task.moves(node.state)[::-1][:n]] for node, n in wanted]


class Exact(thinktree.Judge):
    async def score(self, run, nodes, temperatures):
        assert run.depth == 6 and not run.done and all(map(run.can_extend, nodes))  # a judge was given the whole run
        return [thinktree.Score(run.task.oracle(node.state)) for node in nodes]


class Impatient(thinktree.Judge):
    async def score(self, run, nodes, temperatures):
        run.settled = "it has seen enough"
        return [None] * len(nodes)


class Counting(thinktree.Model):
    name = "counting"

    def __init__(self, embedded=False):
        self.embedded, self.requests = embedded, []

    async def complete(self, request):
        self.requests.append(request)
        samples = tuple(thinktree.Sample(f"Answer: {at}") for at, _ in enumerate(request.seeds))
        return thinktree.Reply(samples, 10, len(samples))


def test_all_five_work_together():
    parts = {"task": Doubling, "method": Greedy(), "proposer": Backwards(), "judge": Exact(), "model": Counting()}
    result = thinktree.solve("10", **parts)
    assert (result.status, result.path) == ("solved", ["add 1", "double", "add 1", "double"])


def test_a_search_may_choose_its_own_answer():
    assert thinktree.solve("How many?", method=Twice(), model=Counting()).answer == "1"


def test_a_judge_may_end_the_search():
    assert thinktree.solve("10", task=Doubling, judge=Impatient(), model=Counting()).answer == "got to 2"


@pytest.mark.parametrize(("embedded", "width"), [(True, 2), (False, 8)])
def test_an_embedded_model_gets_its_own_defaults_and_continues_replies(embedded, width):
    given, model = [], Counting(embedded)

    class Spy(Doubling):
        def start(self, problem):
            given.append(self.given)
            return super().start(problem)

    assert thinktree.solve("10", task=Spy, judge="oracle", model=model).settings["width"] == width
    thinktree.solve("10", task=Spy, judge="oracle", model=model, width=3)
    assert given == [None, 3]
    thinktree.solve("How many?", method="io", model=model)
    assert bool(model.requests[-1].prefill) == embedded


def test_a_task_can_tell_what_it_overrides():
    assert Doubling().has("moves") and not Task().has("moves")
    assert Doubling().grade("10", "10", None) == {"correct": True}
