"""Forty questions about the made-up database of examples/shop, for questions.py. A query gives each one's answer."""

import contextlib
import runpy
import sqlite3
import tempfile
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples" / "shop"
SALES = "FROM orders JOIN customers c ON c.id = customer_id JOIN products p ON p.id = product_id"
CITIES, PEOPLE, GOODS = (
    ("Oslo", "Lima", "Pune", "Cork"),
    ("Ben", "Dev", "Hana", "Kai"),
    ("mug", "teapot", "tray", "jug"),
)
KINDS = [
    ("How many orders did {} place?", f"count(*) {SALES} WHERE c.name = ?", PEOPLE),
    ("How many units of the product '{}' were sold?", f"sum(quantity) {SALES} WHERE p.name = ?", GOODS),
    ("How much did {} spend in all?", f"sum(quantity * price) {SALES} WHERE c.name = ?", PEOPLE),
    ("What is the revenue from customers in {}?", f"sum(quantity * price) {SALES} WHERE city = ?", CITIES),
    ("How many different customers bought the product '{}'?", f"count(DISTINCT c.id) {SALES} WHERE p.name = ?", GOODS),
    ("How many products cost more than the '{}'?", "count(*) FROM products WHERE price > "
     "(SELECT price FROM products WHERE name = ?)", GOODS),
    ("How many different products did {} buy?", f"count(DISTINCT p.id) {SALES} WHERE c.name = ?", PEOPLE),
    ("What is the value of the dearest single order from {}?", f"max(quantity * price) {SALES} WHERE city = ?", CITIES),
    ("How many orders from {} were for over 5 units?", f"count(*) {SALES} WHERE quantity > 5 AND city = ?", CITIES),
    ("How many customers never bought the product '{}'?", "count(*) FROM customers WHERE id NOT IN "
     f"(SELECT c.id {SALES} WHERE p.name = ?)", GOODS),
]  # fmt: skip


@contextlib.contextmanager
def opened():
    """The questions with their answers, and the tool, in a folder that holds the database."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        runpy.run_path(EXAMPLE / "make_db.py")
        db = sqlite3.connect("shop.db")
        asked = [(question.format(each), sql, each) for question, sql, values in KINDS for each in values]
        rows = [(question, str(db.execute(f"SELECT {sql}", [each]).fetchone()[0])) for question, sql, each in asked]
        yield rows, runpy.run_path(EXAMPLE / "tools.py")["query"]
