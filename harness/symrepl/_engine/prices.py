"""What model calls cost: by the user's own prices, else by the list that genai-prices ships. Nothing is fetched."""

import contextlib
import threading
from collections.abc import Iterable
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import ClassVar

from symrepl._base.settings import load_settings
from symrepl._engine.plan import Cost, Prices
from symrepl._trace import Step, Usage

_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}


def price_of(usage: Usage, model: str, seller: str | None = None, own: Prices | None = None) -> float | None:
    """In dollars, if known. `seller` is a provider's name or address; `own` replace the settings' prices."""
    import genai_prices  # Its list takes a moment to load, and a replay needs none.

    cached = min(usage.cached_tokens, usage.input_tokens)
    written = min(usage.cache_write_tokens, usage.input_tokens - cached)
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=written,
        cache_write_1h_tokens=min(usage.cache_write_1h_tokens, written),
    )
    own = load_settings().prices if own is None else own
    if rates := own.get(model) or next((own[pattern] for pattern in own if fnmatchcase(model, pattern)), None):
        price = genai_prices.types.ModelPrice(**{_RATES[name]: Decimal(str(rate)) for name, rate in rates.items()})
        return float(price.calc_price(counts)["total_price"])
    # A proxy or a gateway is in no list, so there the model's name decides, or Bedrock's path.
    for name in dict.fromkeys((seller, "aws" if "/model/" in (seller or "") else None, None)):
        with contextlib.suppress(LookupError, ValueError):
            if name and "://" in name:
                return float(genai_prices.calc_price(counts, model, provider_api_url=name).total_price)
            return float(genai_prices.calc_price(counts, model, provider_id=name).total_price)
    return None


def cost_of(usage: Usage, model: str, seller: str | None = None, calls: int = 1, own: Prices | None = None) -> Cost:
    return Cost(
        calls=calls,
        tokens=usage.total,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        dollars=price_of(usage, model, seller, own),
    )


def estimate(steps: Iterable[Step], model: str | None = None) -> Cost:
    """What these steps cost, and so what running them again should; with `model`, at that one's prices."""
    asked = (step for step in steps if step.kind == "model")
    costs = (cost_of(step.usage, model or step.name, step.provider) if step.usage else Cost(calls=1) for step in asked)
    return sum(costs, Cost())


def no_price(model: str) -> str:
    return (
        f"No price is known for {model}, so --max-dollars cannot be kept. Limit --max-tokens instead, or put "
        f'"{model}" = {{ input = 3, output = 15 }} (dollars for a million tokens) under [tool.symrepl.prices] in '
        "pyproject.toml."
    )


class Purse:
    """The dollars that one command has left. All its budgets draw on them, for however many runs it works on."""

    of_command: ClassVar["Purse"]

    def __init__(self, dollars: float | None = None) -> None:
        self.left = dollars
        self._lock = threading.RLock()

    def bound(self, budget: Cost) -> Cost:
        return budget.at_most(Cost(calls=budget.calls, tokens=budget.tokens, dollars=self.left))

    def take(self, dollars: float) -> bool:
        """Spend them, if they are there."""
        with self._lock:
            if is_there := self.left is None or dollars <= self.left:
                self.spend(dollars)
        return is_there

    def spend(self, dollars: float | None) -> None:
        with self._lock:
            self.left = None if self.left is None else self.left - (dollars or 0)


Purse.of_command = Purse()
