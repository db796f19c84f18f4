"""Copies of bundles that can be shared: personal data gives way to stand-ins, and the copy still replays."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.files import replacing
from symrepl._bundle.frames import SUFFIX
from symrepl._bundle.reader import Bundle, read_bundle, write_copy
from symrepl._engine.plan import Divergence, Plan
from symrepl._export.scrub.finder import Finder, Replaced
from symrepl._export.scrub.records import TAG_OF_COPY, Scrubber
from symrepl._export.secrets import ThoroughSecrets, without_secrets
from symrepl._fork.code import Code
from symrepl._fork.limits import Limits
from symrepl._fork.replay import Replay, replay_with
from symrepl._runner.trust import refusal_of, trust


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What to replace beside the defaults, and what to leave."""

    patterns: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    cookies: bool = True
    screenshots: bool = True


@dataclass(frozen=True, kw_only=True)
class Scrubbed:
    """The report on one copy."""

    id: str
    source: Path
    out: Path
    replaced: tuple[Replaced, ...]
    removed: dict[str, int]
    """How many secrets, cookies and images."""
    unread: dict[str, int]
    """How many images and other binary values are still in the copy, whatever they show."""
    replays: bool
    problem: str | None = None
    divergence: Divergence | None = None


def scrub(bundles: Sequence[Bundle], out: Path, rules: Rules, code: Code) -> list[Scrubbed]:
    """`out` is a folder, or for one bundle a file. A value has the same stand-in in all copies of one call."""
    finder = Finder([_compiled(pattern) for pattern in rules.patterns], rules.keep)
    secrets = ThoroughSecrets()
    # First all are read: a number that one step calls a phone's may stand bare in an earlier one.
    cleaned = [without_secrets(bundle, secrets) for bundle in bundles]
    cleaned = [without_secrets(bundle, secrets) for bundle in cleaned[:-1]] + cleaned[-1:]
    for bundle in cleaned:
        Scrubber(finder, rules.cookies, rules.screenshots).bundle(bundle)
    finder.stop_learning()
    places, scrubbers, replaced = _places(bundles, out, finder), [], []
    for bundle, clean, place in zip(bundles, cleaned, places, strict=True):
        finder.take_replaced()
        scrubbers.append(Scrubber(finder, rules.cookies, rules.screenshots))
        if found := {*clean.about.redacted} - {*bundle.about.redacted}:
            scrubbers[-1].removed["secrets"] = len(found)
        with replacing(place, private=True) as draft:
            draft.unlink()
            write_copy(scrubbers[-1].bundle(clean), draft)
        replaced.append(finder.take_replaced())
        if refusal_of(bundle, Plan()) is None:
            trust(read_bundle(place))
    replays = list(replay_with(code, [read_bundle(place) for place in places], "stop", Limits()))
    return [
        Scrubbed(
            id=bundle.header.id,
            source=bundle.path,
            out=place,
            replaced=values,
            removed=dict(scrubber.removed),
            unread=dict(scrubber.unread),
            replays=_reproduced(replay),
            problem=_problem(bundle, replay, values, code),
            divergence=replay.divergence if isinstance(replay, Replay) else None,
        )
        for bundle, place, scrubber, values, replay in zip(bundles, places, scrubbers, replaced, replays, strict=True)
    ]


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise SymreplError(f"--pattern {pattern!r} is no regular expression: {error}.") from None


def _places(bundles: Sequence[Bundle], out: Path, finder: Finder) -> list[Path]:
    if out.is_dir() or not out.suffix:
        places = [out / f"{finder.scrubbed(bundle.path.stem)}{SUFFIX}" for bundle in bundles]
    elif len(bundles) == 1:
        places = [out]
    else:
        raise SymreplError(f"There are {len(bundles)} bundles to scrub, so --out must be a folder, not {out}.")
    if len(set(places)) < len(places):
        raise SymreplError("Two of these bundles have the same file name. Rename one, or name it only once.")
    sources = {bundle.path.resolve() for bundle in bundles}
    if taken := next((place for place in places if place.resolve() in sources), None):
        raise SymreplError(f"{taken} is among the bundles to scrub, and would be lost. Give --out another name.")
    for bundle, place in zip(bundles, places, strict=True):
        if place.is_file() and place.stat().st_size and not _is_copy_of(bundle, place):
            raise SymreplError(f"{place} is no earlier copy of this run, and would be lost. Give --out another name.")
    return places


def _is_copy_of(bundle: Bundle, file: Path) -> bool:
    try:
        other = read_bundle(file)
    except SymreplError:
        return False
    return other.header.id == bundle.header.id and TAG_OF_COPY in other.about.tags


def _reproduced(replay: Replay | SymreplError) -> bool:
    return isinstance(replay, Replay) and replay.status == "reproduced"


def _problem(original: Bundle, replay: Replay | SymreplError, replaced: Sequence[Replaced], code: Code) -> str | None:
    if isinstance(replay, SymreplError):
        return str(replay)
    if replay.divergence is None:
        return None
    if not all(map(_reproduced, replay_with(code, [original], "stop", Limits()))):
        return "The original does not replay here either. If the code has moved on, add --recorded-code."
    if own := next((each.value for each in replaced if each.value in replay.divergence.diff), None):
        return f"The program itself gives {own}, from its code or its files. If that may be shared, add --keep {own!r}."
    if "__redacted_" in replay.divergence.diff:
        return "The program's code or files may hold a secret that the copy does not. Move it into a variable."
    return "The original replays, so the program computes something from a value that was replaced or removed."
