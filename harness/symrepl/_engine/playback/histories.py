"""Conversations that a provider keeps on its server, which has not heard what a fork replayed or made up."""

from symrepl._base.terms import Json
from symrepl._bundle.records import Request, Result
from symrepl._bundle.values import plain
from symrepl._providers import Provider, Turn
from symrepl._providers.bodies import MADE_UP
from symrepl._trace import as_text


class Histories:
    """The model calls that a fork has answered without the provider."""

    def __init__(self) -> None:
        self._unread: list[tuple[Provider, Request, Result]] = []
        self._by_reply: dict[str, tuple[dict[str, Json], Turn]] = {}

    def add(self, provider: Provider, request: Request, result: Result) -> None:
        self._unread.append((provider, request, result))

    def restored(self, provider: Provider, body: dict[str, Json]) -> dict[str, Json]:
        """The body, holding each earlier turn that the server cannot go on from."""
        seen = set()
        while (reply := provider.continued_reply(body)) and (MADE_UP in reply or not provider.can_branch):
            self._read()
            if reply in seen or reply not in self._by_reply:
                break
            seen.add(reply)
            body = provider.with_earlier(body, *self._by_reply[reply])
        return body

    def _read(self) -> None:
        while self._unread:
            provider, request, result = self._unread.pop()
            turn = provider.read_turn(provider.unstreamed(as_text(plain(result.output))))
            self._by_reply[turn.id] = (request.body, turn)
