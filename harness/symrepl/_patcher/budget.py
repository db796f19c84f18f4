"""What one command may spend on the program's model and on the analyst."""

from symrepl._engine.plan import Cost
from symrepl._patcher.ledger import Ledger
from symrepl._patcher.results import StoppedError

SPENT = "the budget of --max-calls and --max-tokens ran out"


class Budget:
    def __init__(self, allowed: Cost, ledger: Ledger) -> None:
        self.total = ledger.get("cost", Cost) or Cost()
        """With what earlier commands spent on the same patch."""
        self._allowed = allowed
        self._reserved = Cost()
        self._limit = self.total + allowed
        self._ledger = ledger

    @property
    def left(self) -> Cost:
        return self._limit - self.total - self._reserved

    @property
    def is_spent(self) -> bool:
        return not self.left.covers(Cost())

    def spend(self, cost: Cost) -> None:
        if cost != Cost():
            self.total = self._ledger.put("cost", self.total + cost)

    def reserve(self, cost: Cost) -> None:
        """Half at most, or a small budget would never get any further."""
        half = self._allowed // 2
        self._reserved = Cost(calls=min(cost.calls, half.calls), tokens=min(cost.tokens, half.tokens))

    def require(self) -> None:
        if self.is_spent:
            raise StoppedError(SPENT)
