"""Writes shop.db, a small made-up shop, into the current folder."""

import random
import sqlite3

NAMES = ["Ada", "Ben", "Chloe", "Dev", "Elif", "Femi", "Gus", "Hana", "Ivo", "Jun", "Kai", "Lena"]
PRODUCTS = {"mug": 8, "plate": 12, "teapot": 35, "spoon": 3, "bowl": 10, "tray": 22, "jug": 18, "vase": 41}
chance = random.Random(1)
tables = {
    "customers(id, name, city)": [(name, chance.choice(["Oslo", "Lima", "Pune", "Cork"])) for name in NAMES],
    "products(id, name, price)": list(PRODUCTS.items()),
    "orders(id, customer_id, product_id, quantity)": [[chance.randint(1, n) for n in (12, 8, 9)] for _ in range(80)],
}
with sqlite3.connect("shop.db") as db:
    for table, rows in tables.items():
        name = table.partition("(")[0]
        db.executescript(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {table}")
        db.executemany(f"INSERT INTO {name} VALUES (?{', ?' * len(rows[0])})", [(n, *r) for n, r in enumerate(rows, 1)])
