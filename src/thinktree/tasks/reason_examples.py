"""The worked examples of `--examples`, from which the smallest models learn the form of a reply."""

import re

_EXAMPLES = (
    (
        "Which is further north, Rome or New York?",
        "Rome lies at about 41.9 degrees north.\nNew York lies at about 40.7 degrees north.\nAnswer: Rome",
    ),
    (
        "A florist has 6 buckets of 15 tulips. She throws out 10 wilted tulips and ties the rest in bunches of 8. "
        "Each bunch sells for $7. How much does she earn if she sells all but 2 bunches?",
        "She starts with 6 * 15 = 90 tulips.\nAfter throwing out the wilted ones she has 90 - 10 = 80 tulips.\n"
        "These make 80 / 8 = 10 bunches.\nShe sells 10 - 2 = 8 bunches.\nShe earns 8 * 7 = 56 dollars.\nAnswer: 56",
    ),
    (
        "Omar read 18 pages on Monday. On Tuesday he read twice as many, and on Wednesday 5 fewer than on Tuesday. "
        "His book has 120 pages. How many pages are left?",
        "On Tuesday he read 2 * 18 = 36 pages.\nOn Wednesday he read 36 - 5 = 31 pages.\n"
        "In all he read 18 + 36 + 31 = 85 pages.\nSo 120 - 85 = 35 pages are left.\nAnswer: 35",
    ),
)
# A small model that is shown only sums answers a request for a poem with a number.
_PROSE_EXAMPLES = (
    (
        "Write a short note that thanks a neighbour for watering my plants.",
        "It should be warm and brief.\nIt should name the favour, and offer one in return.\n"
        "Answer: Thank you for keeping my plants alive while I was away.\nI will gladly do the same for you any time.",
    ),
)
_WANTS_PROSE = re.compile(r"\s*(?:please )?(?:write|compose|draft|explain|describe|summari[sz]e)\b", re.IGNORECASE)


def examples_for(problem: str) -> tuple[tuple[str, str], ...]:
    return _PROSE_EXAMPLES if _WANTS_PROSE.match(problem) else _EXAMPLES
