"""The figure that is shown beside each node."""

from thinktree.core.tree import Tree


def figures(tree: Tree) -> dict[int, str]:
    """By node id: the score on the user's own scale, or in a run without such scores, the value."""
    metrics = {node.id: node.metric for node in tree if node.metric is not None}
    rated = [node for node in tree if node.check or node.score]
    if not metrics:
        return {node.id: f"{node.value:.2f}" for node in rated}
    digits = _digits(set(metrics.values()))
    unscored = {node.id: "no score" for node in rated}  # a value would be taken for a score
    return unscored | {node: f"{metric:.{digits}g}" for node, metric in metrics.items()}


def _digits(metrics: set[float]) -> int:
    """Six significant digits, or as many more as tell the scores apart."""
    for digits in range(6, 17):
        if len({f"{metric:.{digits}g}" for metric in metrics}) == len(metrics):
            return digits
    return 17
