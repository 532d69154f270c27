"""What an adapter remembers between the turns of one conversation."""

from collections.abc import Iterable, Mapping
from typing import Any


class History:
    """A conversation's messages, for an agent that must be sent all of them on each turn."""

    def __init__(self) -> None:
        self._items: list[Any] = []

    def get(self) -> list[Any]:
        """Returns a copy of the messages, so that a failed turn leaves them unchanged."""
        return list(self._items)

    def commit(self, items: Iterable[Any]) -> None:
        """Appends this turn's new `items`. A single string or dict raises TypeError: put it in a list."""
        if isinstance(items, str | Mapping):
            raise TypeError("history.commit takes a list of items: put this one in a list")
        self._items.extend(items)


class Session:
    """The adapter's memory of one conversation. Each of its turns gets the same object.

    `state` is a dict for your own use. `history.get()` returns the messages so far, and
    `history.commit(items)` appends to them.
    """

    def __init__(self) -> None:
        self.history = History()
        self.state: dict[str, Any] = {}
        self._id: str | None = None
        self._held: Any = None

    @property
    def id(self) -> str | None:
        """The agent's own id for this conversation, or None before `capture`."""
        return self._id

    def capture(self, id: str | None) -> None:
        """Records the agent's own `id` for this conversation. Only the first non-empty one is kept."""
        if id and self._id is None:
            self._id = str(id)

    def hold(self, value: Any) -> None:
        """Keeps one `value`, such as a half-read stream, for a later turn. It replaces any held before.

        If it is still held when the attempt ends, its `aclose` or `close` is called.
        """
        self._held = value

    def take(self) -> Any:
        """Removes and returns the held value, or None if there is none."""
        value, self._held = self._held, None
        return value
