"""Frozen dataclasses for the code that records, which every process of the user's pays to import."""

from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from typing import Any, ClassVar, NoReturn, Self, dataclass_transform


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Frozen:
    """A subclass is as with `@dataclass(frozen=True, kw_only=True)`, but only mypy checks its constructor's arguments.

    The decorator compiles six methods for each class, which was a third of the time that recording takes to start.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _factories: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Or `dataclass` works one out from the signature.
        dataclass(init=False, repr=False, eq=False, kw_only=True)(cls)
        cls._factories = {each.name: each.default_factory for each in fields(cls) if each.default_factory != MISSING}

    def __init__(self, **values: object) -> None:
        """A plain default stays where `dataclass` leaves it, on the class."""
        for name in self._factories:
            if name not in values:
                values[name] = self._factories[name]()
        self.__dict__.update(values)

    def replace(self, **changes: object) -> Self:
        """As `dataclasses.replace`, in a fifth of the time."""
        return type(self)(**self.__dict__ | changes)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(tuple(self._values().values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._values().items())})"

    def _values(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}
