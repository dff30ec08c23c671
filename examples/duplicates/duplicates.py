def repeated(items):
    """The items that occur more than once, in the order in which each first occurs."""
    found = []
    for item in items:
        if items.count(item) > 1 and item not in found:
            found.append(item)
    return found
