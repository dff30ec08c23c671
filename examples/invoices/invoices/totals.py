from invoices.discounts import percent_off


def line_total(price, quantity):
    """In cents, after the discount."""
    return price * quantity * (100 - percent_off(quantity)) // 100


def order_total(lines, shipping=500):
    """Shipping is free from 10,000 cents on."""
    goods = sum(line_total(price, quantity) for price, quantity in lines)
    return goods if goods >= 10_000 else goods + shipping
