"""Taking secrets out of bundles that leave the machine, more thoroughly than recording can afford to."""

import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from symrepl._bundle.credentials import Credential, credentials_in
from symrepl._bundle.frames import is_bundle
from symrepl._bundle.reader import Bundle, read_bundle, redacted
from symrepl._bundle.secrets import BASE64, Secrets, from_base64, map_text
from symrepl._bundle.tracing import to_trace
from symrepl._trace import Json, Trace

_FOUND_BETTER_BY_RECORDING = ("Basic Auth Credentials", "Private Key", "JSON Web Token", "Public IP (ipv4)")
_MIN_KEY_LENGTH = 16
_WINDOW = 4000


class ThoroughSecrets(Secrets):
    """Secrets that are also found by the patterns of detect-secrets, and inside base64."""

    def __init__(self) -> None:
        super().__init__()
        self._keeps_browser_cookies = False
        self._searched: set[str] = set()

    def notice(self, value: Json) -> None:
        super().notice(value)
        map_text(value, self._search)

    def _search(self, text: str) -> str:
        if len(text) >= _MIN_KEY_LENGTH and text not in self._searched:
            self._searched.add(text)
            inner = [from_base64(token) for token in BASE64.findall(text)]
            for found in (*credentials_in(inner), *(key for each in (text, *inner) for key in _keys_in(each))):
                self._consider(found)
        return text

    def _lets_by(self, value: Json) -> bool:
        """The quick look does not know these patterns."""
        return False

    def _is_on_disk(self, value: str) -> bool:
        """No copy is, and a second pass hides what came before."""
        return False


def cleaned(trace: Trace) -> Trace:
    """Another tool's trace lost its secrets as it was read."""
    source = Path(trace.source)
    if not (source.is_file() and is_bundle(source)):
        return trace
    return to_trace(without_secrets(read_bundle(source), ThoroughSecrets()))


def without_secrets(bundle: Bundle, secrets: Secrets) -> Bundle:
    """Also for a bundle that an earlier release wrote, which knew fewer of them."""
    readings = [list(each.values) for each in bundle.draws]
    secrets.notice(readings)
    redacted(bundle, secrets)  # Only to learn: a late step may show that an early word was a password.
    secrets.redacted.clear()
    draws = (replace(each, values=secrets.hide_known(each.values)) for each in bundle.draws)
    copy = redacted(replace(bundle, draws=tuple(draws)), secrets)
    # A replay makes up a value for these, so that the copy's reader needs none of them.
    setting = copy.header.setting
    variables = {*setting.secret_variables, *(name for name in copy.about.redacted if name in setting.variables)}
    return replace(copy, header=replace(copy.header, setting=replace(setting, secret_variables=(*sorted(variables),))))


def _keys_in(text: str) -> Iterator[Credential]:
    # A very long word is an image, in which any shape occurs by chance.
    for line in re.findall(r"(?m)^.{16,}", re.sub(r"(?<![\w+/=])[\w+/=]{1000,}", " ", text)):
        # In overlapping windows, since some patterns take time by the square of a line's length.
        windows = itertools.product(_patterns(), range(0, len(line), _WINDOW))
        for found in (found for pattern, at in windows for found in pattern.finditer(line, at, at + _WINDOW + 500)):
            keys = [each for each in (*found.groups(), found[0]) if each and len(each) >= _MIN_KEY_LENGTH]
            if keys and re.search(r"\d", key := min(keys, key=len).strip("\"' =:")) and _is_whole(key, line):
                yield Credential("key", key)


def _is_whole(key: str, line: str) -> bool:
    return bool(re.search(rf"(?:(?<![A-Za-z0-9])|(?<=\\n)){re.escape(key)}(?![A-Za-z0-9])", line))


@functools.cache
def _patterns() -> list[re.Pattern[str]]:
    """Only its patterns are used: its detectors would ask each key's service whether the key works."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors: dict[str, type] = get_mapping_from_secret_type_to_class()
    wanted = (detector for kind, detector in detectors.items() if kind not in _FOUND_BETTER_BY_RECORDING)
    return [pattern for detector in wanted for pattern in getattr(detector, "denylist", ())]
