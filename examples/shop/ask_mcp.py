import thinktree

result = thinktree.solve("How many customers live in Oslo?", mcp="python examples/shop/server.py")
print(*result.path, result.reason, sep="\n")
