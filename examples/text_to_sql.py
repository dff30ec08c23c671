"""Text to SQL, judged by running each query in SQLite. The database's own errors guide the next attempt.

python examples/text_to_sql.py
"""

import contextlib
import sqlite3

import thinktree

SCHEMA = """\
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE orders (customer_id INTEGER REFERENCES customers, total REAL);"""

# A small database on which we know the right result.
SAMPLE = """
INSERT INTO customers VALUES (1, 'Ada'), (2, 'Bo'), (3, 'Cy');
INSERT INTO orders VALUES (1, 70), (1, 60), (2, 90), (3, 120);"""
EXPECTED = [("Ada",), ("Cy",)]

READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)


def check(problem: str, query: str) -> tuple[bool, str]:
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript(SCHEMA + SAMPLE)
        db.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY)
        db.set_progress_handler(lambda: True, 1_000_000)  # ends a runaway query
        rows = db.execute(query).fetchmany(10)  # an error fails the answer, and becomes its feedback
    return sorted(rows) == EXPECTED, f"It returns {rows}, which is wrong."


question = "Write a SQLite query for just the names of the customers whose orders add up to more than 100."
result = thinktree.solve(f"{SCHEMA}\n\n{question}", check=check)
print(result.answer or result.reason)
