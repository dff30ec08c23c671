from tools import query

import thinktree

result = thinktree.solve("How many customers live in Oslo?", tools=[query])
print(*result.path, result.reason, sep="\n")
