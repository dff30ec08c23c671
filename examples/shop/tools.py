"""A read-only tool over shop.db. Make that with: python examples/shop/make_db.py"""

import sqlite3


def query(sql: str) -> list:
    """Run a SQLite SELECT on customers(id, name, city), products(id, name, price) and
    orders(id, customer_id, product_id, quantity)."""
    return sqlite3.connect("file:shop.db?mode=ro", uri=True).execute(sql).fetchmany(50)
