"""Answering a browser from the recorded traffic, and holding back what it would change after the anchor."""

import json
from collections import defaultdict
from dataclasses import replace

from symrepl._bundle.records import Request, Result, Traffic
from symrepl._bundle.secrets import COOKIE_PREFIX, unnamed
from symrepl._engine.effects import declarations
from symrepl._engine.effects.requests import HttpRequest
from symrepl._engine.gate import Gate
from symrepl._engine.playback import playback_of
from symrepl._engine.playback.live import KEEP_COOKIES
from symrepl._trace import Origin

_MAX_NAMED = 10
_TURNED_AWAY = (301, 302, 303, 307, 308, 401, 403)


class RecordedTraffic:
    def __init__(self, gate: Gate) -> None:
        playback = playback_of(gate)
        assert playback is not None
        self._playback = playback
        self._gate = gate
        self._matcher = playback.matcher
        self._by_name: defaultdict[str, list[Traffic]] = defaultdict(list)
        for traffic in sorted(playback.bundle.traffic, key=lambda traffic: traffic.tick):
            self._by_name[unnamed(traffic.request.name)].append(traffic)
        self._used: set[int] = set()
        self._named: set[str] = set()

    def answer(self, traffic: Traffic, request: HttpRequest, window: range | None) -> tuple[Origin, Result | None]:
        """With no result, the request is sent (`live`), gets a made-up answer (`dry-run`), or is refused."""
        playback, asked = self._playback, traffic.request
        if playback.halted is not None:
            return "held-back", None
        name = self._matcher.as_recorded(asked.name, set())
        if window is not None:
            due = [each for each in self._namesakes(asked) if _due(each, traffic.browser, window)]
            found = self._again(asked, due)
            if found is not None:
                if found.origin == "dry-run":
                    playback.live.hold(asked, simulated=True)
                return "dry-run" if found.origin == "dry-run" else "replayed", playback.answers.served(found.result)
        if not playback.is_live:
            self._name(asked, f"the browser's request {name} has no answer in the bundle, and was refused")
            return "held-back", None
        return self._live(replace(asked, effect=declarations.resolve(name, asked.effect, self._gate.effects)), request)

    def check_session(self, asked: Request, status: int) -> None:
        """The site may have forgotten the session, or know it by a cookie whose name did not say so."""
        if status not in _TURNED_AWAY or not asked.name.startswith("GET "):
            return
        namesakes = self._namesakes(asked)
        recorded = (self._same(asked, namesakes) or namesakes)[-1].result.response if namesakes else None
        if recorded is not None and recorded.status == 200:
            answer = "a redirect" if status < 400 else f"HTTP {status}"
            hidden = any(COOKIE_PREFIX in str(each.result.detail) for each in self._playback.bundle.traffic)
            why = f", or need a cookie that was not stored. {KEEP_COOKIES}" if hidden else ""
            self._name(
                asked,
                f"{asked.name} got {answer}, and 200 when recorded: the session may have expired{why}. "
                "To log in anew, fork at a step before the login, and --allow its request",
            )

    def _namesakes(self, asked: Request) -> list[Traffic]:
        return self._by_name.get(unnamed(self._matcher.as_recorded(asked.name, set())), [])

    def _live(self, asked: Request, request: HttpRequest) -> tuple[Origin, Result | None]:
        live = self._playback.live
        if asked.effect in ("read", "state") or live.allows(asked.name):
            live.check_request(request)
            return "live", None
        same = self._same(asked, self._namesakes(asked))
        found = self._take(same) or next(reversed(same), None)
        live.hold(asked, simulated=found is None or found.origin == "dry-run")
        if found is None or found.origin == "dry-run":
            live.browser_got_dry_run()
            return "dry-run", None
        return "held-back", self._playback.answers.served(found.result)

    def _again(self, asked: Request, candidates: list[Traffic]) -> Traffic | None:
        """The same request; failing that, one to the same address, since pages put the time and nonces in theirs."""
        same = self._same(asked, candidates)
        if same:
            return self._take(same) or same[-1]
        if found := self._take(candidates):
            self._name(asked, f"the query or body of the browser's request {found.request.name} differs")
        return found

    def _same(self, asked: Request, candidates: list[Traffic]) -> list[Traffic]:
        now = unnamed(json.dumps(self._matcher.as_recorded(_content(asked), set())))
        return [each for each in candidates if unnamed(json.dumps(_content(each.request))) == now]

    def _take(self, candidates: list[Traffic]) -> Traffic | None:
        found = next((each for each in candidates if each.tick not in self._used), None)
        if found is not None:
            self._used.add(found.tick)
        return found

    def _name(self, asked: Request, text: str) -> None:
        # Whether a browser gets round to asking for the icon is chance.
        if not asked.name.endswith("/favicon.ico"):
            self._named.add(text)
            many = len(self._named) > _MAX_NAMED
            self._matcher.excused.add("more of the browser's requests differ from the recorded ones" if many else text)


def _due(traffic: Traffic, browser: str, window: range) -> bool:
    return traffic.browser == browser and traffic.tick in window


def _content(request: Request) -> list[object]:
    return [request.target.url if request.target else None, request.body]
