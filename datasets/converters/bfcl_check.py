"""The Berkeley Function Calling Leaderboard's stateful tools, and its check of the state that a run leaves."""

import copy
import importlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

MODULES = {
    "GorillaFileSystem": "gorilla_file_system",
    "MathAPI": "math_api",
    "MessageAPI": "message_api",
    "TwitterAPI": "posting_api",
    "TicketAPI": "ticket_api",
    "TradingBot": "trading_bot",
    "TravelAPI": "travel_booking",
    "VehicleControlAPI": "vehicle_control",
}
_PACKAGE = "bfcl_eval.eval_checker.multi_turn_eval.func_source_code"
Call = Mapping[str, Any]
"""A tool's `name` and its `arguments`."""


class World:
    """One task's services. Their methods are called directly, as the leaderboard's own executor uses `eval`."""

    def __init__(self, setup: Mapping[str, Any], calls: Iterable[Call] = ()) -> None:
        self._services = []
        for name, scenario in setup.items():
            self._services.append(service := getattr(importlib.import_module(f"{_PACKAGE}.{MODULES[name]}"), name)())
            if hasattr(service, "_load_scenario"):
                service._load_scenario(copy.deepcopy(scenario))
        for call in calls:
            self.call(call["name"], call["arguments"])

    def method(self, name: str) -> Callable[..., object]:
        methods = (getattr(service, name, None) for service in self._services if not name.startswith("_"))
        if (found := next(filter(callable, methods), None)) is None:
            raise LookupError(f"there is no tool {name}")
        return found

    def call(self, name: str, arguments: Mapping[str, Any]) -> object:
        try:
            return copy.deepcopy(self.method(name)(**copy.deepcopy(arguments)))
        except Exception as error:  # As on the leaderboard, the model is told and goes on.
            return {"error": str(error)}

    def differences(self, other: "World") -> list[str]:
        """The public attributes in which the two differ."""
        pairs = zip(map(vars, self._services), map(vars, other._services), strict=True)
        return [name for ours, theirs in pairs for name in ours if name[0] != "_" and ours[name] != theirs.get(name)]


def passes(
    result: Mapping[str, Any], /, *, world: Mapping[str, Any], expected: list[Call], **kwargs: object
) -> tuple[bool, str]:
    """`result["calls"]` must leave the state that the expected calls leave."""
    differences = World(world, expected).differences(World(world, result["calls"]))
    return not differences, f"the state differs in {', '.join(differences)}" if differences else ""
