"""Routes the tickets of a CSV file. `thinktree batch` does the same from the command line."""

from thinktree import Budget
from thinktree.batch import batch

question = "Which team should handle this support ticket? {body}"
teams, total = ["billing", "bugs", "account"], Budget(tokens=50_000)
print(batch("examples/routing/holdout.csv", "routed.csv", template=question, choices=teams, total=total))
