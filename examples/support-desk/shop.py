"""The shop's database, and the tools that read and change it. The tools enforce no policy: the agent must."""

import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from tempfile import TemporaryDirectory
from typing import Any

Row = dict[str, Any]

SEED = """
CREATE TABLE customers (email TEXT PRIMARY KEY, credit INTEGER);
CREATE TABLE orders (id INTEGER PRIMARY KEY, email TEXT, item TEXT, price INTEGER, status TEXT, address TEXT);
INSERT INTO customers VALUES ('a@example.com', 0), ('b@example.com', 10);
INSERT INTO orders VALUES
    (1001, 'a@example.com', 'kettle', 39, 'pending', '1 Mill Lane'),
    (1002, 'a@example.com', 'desk lamp', 24, 'delivered', '1 Mill Lane'),
    (1003, 'a@example.com', 'office chair', 189, 'shipped', '1 Mill Lane'),
    (1004, 'b@example.com', 'notebook', 4, 'pending', '7 Quay Street'),
    (1005, 'b@example.com', 'headphones', 80, 'delivered', '7 Quay Street');
"""


def connect(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(path, isolation_level=None)
    db.execute("PRAGMA synchronous = OFF")  # the data is thrown away, so never wait for the disk
    db.row_factory = sqlite3.Row
    return db


def get_order(db: sqlite3.Connection, order: int) -> Row | None:
    row = db.execute("SELECT * FROM orders WHERE id = ?", [order]).fetchone()
    return dict(row) if row else None


def change_address(db: sqlite3.Connection, order: int, address: str) -> None:
    db.execute("UPDATE orders SET address = ? WHERE id = ?", [address, order])


def cancel_order(db: sqlite3.Connection, order: int) -> None:
    _refund(db, order, "cancelled")


def return_order(db: sqlite3.Connection, order: int) -> None:
    _refund(db, order, "returned")


def _refund(db: sqlite3.Connection, order: int, status: str) -> None:
    db.execute("UPDATE orders SET status = ? WHERE id = ?", [status, order])
    if row := get_order(db, order):
        db.execute("UPDATE customers SET credit = credit + :price WHERE email = :email", row)


TOOLS: dict[str, Callable[..., Any]] = {
    tool.__name__: tool for tool in (get_order, change_address, cancel_order, return_order)
}


@asynccontextmanager
async def fresh_shop(case: object = None) -> AsyncIterator[dict[str, str]]:
    """A database of its own for each attempt, since attempts run in parallel."""
    with TemporaryDirectory(prefix="support-desk-") as folder:
        with closing(connect(f"{folder}/shop.db")) as db:
            db.executescript(SEED)
        yield {"database": f"{folder}/shop.db"}


def state_of(path: str) -> dict[str, Row]:
    """All that the database at `path` holds."""
    with closing(connect(path)) as db:
        return _rows(db)


def state_after(actions: list[Row]) -> dict[str, Row]:
    """All that a fresh database holds after these tool calls."""
    with closing(connect(":memory:")) as db:
        db.executescript(SEED)
        for action in actions:
            TOOLS[action["tool"]](db, **action["input"])
        return _rows(db)


def _rows(db: sqlite3.Connection) -> dict[str, Row]:
    tables = {table: db.execute(f"SELECT * FROM {table}") for table in ("customers", "orders")}
    return {table: {str(row[0]): dict(row) for row in rows} for table, rows in tables.items()}
