"""What an adapter remembers between the turns of one conversation."""

from collections.abc import Iterable, Mapping
from typing import Any


class History:
    """The messages so far, for an agent that must be sent them all each turn."""

    def __init__(self) -> None:
        self._items: list[Any] = []

    def get(self) -> list[Any]:
        """A copy, so that a turn which fails leaves no trace."""
        return list(self._items)

    def commit(self, items: Iterable[Any]) -> None:
        """Appends this turn's new items."""
        if isinstance(items, str | Mapping):
            raise TypeError("history.commit takes a list of items: put this one in a list")
        self._items.extend(items)


class Session:
    """The same object on each turn of a conversation, and a fresh one for the next conversation."""

    def __init__(self) -> None:
        self.history = History()
        self.state: dict[str, Any] = {}
        self._id: str | None = None
        self._held: Any = None

    @property
    def id(self) -> str | None:
        """The agent's own id for this conversation, once captured."""
        return self._id

    def capture(self, id: str | None) -> None:
        """The first id that is not empty stays."""
        if id and self._id is None:
            self._id = str(id)

    def hold(self, value: Any) -> None:
        """Keeps a value, such as a half-read stream. If never taken, it is closed when the attempt ends."""
        self._held = value

    def take(self) -> Any:
        """The held value, once; then None."""
        value, self._held = self._held, None
        return value
