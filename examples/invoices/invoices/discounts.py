TIERS = [(100, 15), (50, 10), (10, 5)]  # from this many items on, so many percent off


def percent_off(quantity):
    """The discount of the highest tier that the quantity reaches, or 0."""
    for least, percent in TIERS:
        if quantity > least:
            return percent
    return 0
