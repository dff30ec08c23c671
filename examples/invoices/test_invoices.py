from invoices.totals import line_total, order_total


def test_a_few_items_have_no_discount():
    assert line_total(200, 9) == 1800


def test_ten_items_get_five_percent_off():
    assert line_total(200, 10) == 1900


def test_shipping_is_added_to_a_small_order():
    assert order_total([(200, 3)]) == 1100


def test_a_large_order_ships_free():
    assert order_total([(200, 100), (50, 2)]) == 17_100
