"""The shop's database, which the agent changes and the evals inspect."""

import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

SEED = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT, price REAL, status TEXT);
INSERT INTO orders VALUES
    (1042, 'kettle', 39.00, 'delivered'),
    (1043, 'desk lamp', 24.50, 'shipped'),
    (1044, 'office chair', 189.00, 'delivered'),
    (1045, 'notebook', 4.20, 'processing'),
    (1046, 'headphones', 79.90, 'refunded');
"""


@asynccontextmanager
async def fresh_shop(case: object = None) -> AsyncIterator[dict[str, str]]:
    """A database of its own for each attempt, since attempts run in parallel."""
    with TemporaryDirectory(prefix="shop-") as folder:
        database = f"{folder}/shop.db"
        with closing(_connect(database, "rwc")) as connection:
            connection.executescript(SEED)
        yield {"database": database}


def _connect(database: str, mode: str = "rw") -> sqlite3.Connection:
    connection = sqlite3.connect(f"{Path(database).as_uri()}?mode={mode}", uri=True)
    connection.execute("PRAGMA synchronous = OFF")  # the data is thrown away, so never wait for the disk
    connection.row_factory = sqlite3.Row
    return connection


def query(database: str, sql: str, *values: object) -> list[dict[str, Any]]:
    with closing(_connect(database)) as connection, connection:
        return [dict(row) for row in connection.execute(sql, values)]


def find_order(database: str, order: int) -> dict[str, Any] | None:
    return next(iter(query(database, "SELECT * FROM orders WHERE id = ?", order)), None)


def refund(database: str, order: int) -> None:
    query(database, "UPDATE orders SET status = 'refunded' WHERE id = ?", order)


def refunded_orders(database: str) -> list[int]:
    return [row["id"] for row in query(database, "SELECT id FROM orders WHERE status = 'refunded'")]
