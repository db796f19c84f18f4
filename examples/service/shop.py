"""The shop's database: its orders, and what was said in each conversation."""

import os
import sqlite3
from collections.abc import Iterator

import symrepl

_SCHEMA = """
create table if not exists orders (number primary key, email, phone, status, return_days);
create table if not exists messages (conversation, role, content);
insert or ignore into orders values
    ('1187', 'ana@example.com', '+1 415 555 0134', 'delivered', 30),
    ('2210', 'ben@example.com', '+1 415 555 0178', 'on its way', 60);
"""


class Database:
    def __init__(self, path: str) -> None:
        self.connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self.connection.row_factory = sqlite3.Row
        self.connection.executescript(_SCHEMA)

    # A query whose answer reaches a prompt is a tool, so that a replay has the data as it was.
    @symrepl.tool(effect="read")
    def orders(self, email: str) -> list[dict]:
        return [dict(row) for row in self.connection.execute("select * from orders where email = ?", [email])]

    @symrepl.tool(effect="read")
    def history(self, conversation: str) -> list[dict]:
        query = "select role, content from messages where conversation = ? order by rowid"
        return [dict(row) for row in self.connection.execute(query, [conversation])]

    @symrepl.tool(effect="irreversible", stand_in=lambda conversation, question, answer: None)
    def remember(self, conversation: str, question: str, answer: str) -> None:
        rows = [(conversation, "user", question), (conversation, "assistant", answer)]
        self.connection.executemany("insert into messages values (?, ?, ?)", rows)


def get_db() -> Iterator[Database]:
    db = Database(os.environ.get("SHOP_DB", "shop.db"))
    try:
        yield db
    finally:
        db.connection.close()
