"""GSM8K's usual check: the last number of the reply is the answer."""

import re
from decimal import Decimal

_NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:\.\d+)?")


def passes(result: object, /, *args: object, expected: str, **kwargs: object) -> tuple[bool, str]:
    numbers = _NUMBER.findall(re.sub(r"[$,]", "", str(result)))
    return bool(numbers) and Decimal(numbers[-1]) == Decimal(expected), "the last number must be the answer"
