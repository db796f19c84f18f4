"""Keeping model calls under a limit in dollars, before they are made."""

import json
from collections.abc import Iterable

from symrepl._base.errors import SymreplError
from symrepl._engine.plan import Prices
from symrepl._engine.prices import no_price, price_of
from symrepl._providers import ModelRequest, Provider
from symrepl._providers.loose import count, mapping
from symrepl._trace import Usage

_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_ANY_MODEL_TAKES = 4096
_LONGEST_REPLY = 200_000


class Ceiling:
    """A limit in dollars. Each call is charged its worst case while it is open, and its reply is capped to fit."""

    def __init__(self, dollars: float, recorded: Iterable[Usage], prices: Prices | None = None) -> None:
        self._prices = prices
        self._left = dollars
        self._open: dict[object, tuple[float, int | None]] = {}
        self._most = Usage()
        self._recorded = iter(recorded)

    def admit(self, call: object, request: ModelRequest, provider: Provider) -> ModelRequest | None:
        """The request as it may be sent, or None if what is left does not pay for it."""
        for usage in self._recorded:  # Read only by a run that goes live.
            self._note(usage)
        model, body = provider.model_of(request) or provider.name, request.body
        # No token is shorter than a byte, but a server may keep the history. At worst, all is written to the cache.
        read = max(len(json.dumps(body, ensure_ascii=False).encode(errors="replace")), self._most.input_tokens)

        def worst(written: int) -> float:
            usages = Usage(read, written), Usage(read, written, 0, read, read * ('"1h"' in json.dumps(body)))
            prices = [price_of(usage, model, request.url, self._prices) for usage in usages]
            if None in prices:
                raise SymreplError(no_price(model))
            return max(price or 0 for price in prices)

        replies = max(1, *map(count, (body.get("n"), mapping(body.get("generationConfig")).get("candidateCount"))))
        prompt, per_token = worst(0), replies * (worst(1000) - worst(0)) / 1000
        if provider.name == Provider.name and (prompt or per_token):
            raise SymreplError(
                f"symrepl cannot count the tokens of {model} in this API's format, so --max-dollars cannot be kept. "
                "Limit --max-calls instead."
            )
        room = int((self._left - prompt) / per_token) if per_token else _LONGEST_REPLY
        path = next((name for name in _CAPS if isinstance(body.get(name), int)), provider.reply_cap or "")
        group, _, field = path.rpartition(".")
        options = mapping(body.get(group)) if group else body
        own = count(options.get(field)) or _LONGEST_REPLY
        if prompt > self._left or room < min(own, max(self._most.output_tokens, 16)):
            return None
        if room >= own:
            self._open[call] = prompt + own * per_token, None
        elif "budget_tokens" in str(
            [body.get("thinking"), body.get("additionalModelRequestFields")]
        ):  # A lower cap would be refused.
            return None
        else:
            cap = min(room, max(_ANY_MODEL_TAKES, 4 * self._most.output_tokens))
            self._open[call] = prompt + cap * per_token, cap
            if field:
                request = request._replace(body=body | ({group: options | {field: cap}} if group else {field: cap}))
        self._left -= self._open[call][0]
        return request

    def settle(self, call: object, usage: Usage, dollars: float) -> bool:
        """Returns whether the reply ended by itself, and not at the cap."""
        held, cap = self._open.pop(call, (0, None))
        self._left += held - dollars
        self._note(usage)
        return cap is None or usage.output_tokens < cap

    def held_for(self, calls: Iterable[object]) -> float:
        return sum(self._open.get(call, (0.0,))[0] for call in calls)

    def _note(self, usage: Usage) -> None:
        most = self._most
        self._most = Usage(max(most.input_tokens, usage.input_tokens), max(most.output_tokens, usage.output_tokens))
