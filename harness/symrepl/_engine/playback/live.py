"""After the anchor: what may run, what is sent, and what it costs."""

import json
import shlex
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from symrepl._base.errors import SymreplError
from symrepl._bundle.parts import fingerprint
from symrepl._bundle.reader import Bundle
from symrepl._bundle.records import Request, Result
from symrepl._bundle.secrets import COOKIE_PREFIX, MIN_LENGTH, PLACEHOLDER
from symrepl._bundle.tracing import read_reply
from symrepl._bundle.values import plain
from symrepl._engine.effects.requests import HttpRequest
from symrepl._engine.gate import Passage
from symrepl._engine.hooks.entropy import real_time
from symrepl._engine.interventions import Hint, RequireTool, after_reply, changes_of
from symrepl._engine.plan import Cost, HeldBack, Plan, Problem, Progress
from symrepl._engine.playback.ceiling import Ceiling
from symrepl._engine.playback.halts import CannotGoLive, Halt, OverBudget
from symrepl._engine.playback.histories import Histories
from symrepl._engine.playback.matcher import server
from symrepl._engine.prices import cost_of
from symrepl._providers import ModelRequest, Provider, Reply, provider_named
from symrepl._trace import Json, Usage, as_text

_CHARACTERS_A_TOKEN = 4
KEEP_COOKIES = "To store a browser's cookies, set keep_cookies = true under [tool.symrepl], and record again"


class Live:
    """The live part of a fork: it applies the intervention, keeps to the budget, and notes what went wrong."""

    def __init__(
        self,
        bundle: Bundle,
        plan: Plan,
        halt: Callable[[Halt], Halt],
        on_spend: Callable[[Cost], object],
        excuse: Callable[[str], None],
    ) -> None:
        self._plan = plan
        self._halt = halt
        self._on_spend = on_spend
        self._excuse = excuse
        self._servers = {server(call.begin.request) for call in bundle.calls}
        self._secret_names: Collection[str] = {
            *bundle.about.redacted,
            *bundle.header.setting.secret_variables,
        }
        self._hidden = bundle.about.redacted
        self._has_browser = bool(bundle.traffic)
        self._histories = Histories()
        self._stale: set[str] = set()
        self._pending: dict[str, tuple[Passage, bytes]] = {}
        self._changes = changes_of(plan.changes)
        self._anchor: bytes | None = None
        self._answered: Request | None = None
        """The last request that was changed."""
        self.answer = next((text for change in self._changes if (text := change.answer()) is not None), None)
        """What the intervention says in the anchor's place."""
        self._problems: dict[object, Problem] = {}
        self._sent: dict[Passage, float] = {}
        self._longest_wait = 0.0
        self.refused_intervention: Problem | None = None
        self.cost = Cost()
        self._asked: dict[Passage, tuple[str, str]] = {}
        """The model and the address of each open call, as it was sent."""
        dollars = plan.budget.dollars
        self._ceiling = None if dollars is None else Ceiling(dollars, _usages(bundle), plan.prices)
        self.last_was_dry_run = False
        self._page_has_dry_run = False
        self.held_back: dict[HeldBack, None] = {}

    @property
    def problem(self) -> Problem | None:
        """Why a model call failed, if the program did not get past that."""
        return self.refused_intervention or next(iter(self._problems.values()), None)

    @property
    def outage(self) -> str | None:
        return self.problem.text if self.problem else None

    @property
    def charged(self) -> Cost:
        """Under a limit in dollars, with the worst case of each call that is not back: it may be billed anyway."""
        held = self._ceiling.held_for(list(self._asked)) if self._ceiling else 0
        return self.cost + Cost(dollars=held) if held else self.cost

    def allows(self, *names: str) -> bool:
        return any(name == allowed or fnmatchcase(name, allowed) for name in names for allowed in self._plan.allow)

    def may_run(self, passage: Passage) -> bool:
        request = passage.request
        if request.kind in ("model", "internal") or request.effect in ("read", "state") or self.allows(request.name):
            return True
        return request.kind == "http" and passage.scope.within is not None and request.effect is None

    def hold(self, request: Request, simulated: bool, stood_in: bool = False) -> None:
        allow = f"--allow {shlex.quote(request.name)}"
        held = HeldBack(name=request.name, effect=request.effect, simulated=simulated, stood_in=stood_in, allow=allow)
        self.held_back[held] = None

    def call_began(self, request: Request) -> None:
        if self._anchor is None and self._owes_call(request):
            self.anchor_began(request)
        # A made-up answer to a browser stays on its page, until the program goes to another.
        if request.kind == "browser" and request.name.endswith(".goto"):
            self._page_has_dry_run = False
        self.last_was_dry_run &= request.kind == "browser" and self._page_has_dry_run

    def browser_got_dry_run(self) -> None:
        self.last_was_dry_run = self._page_has_dry_run = True

    def browser_call_failed(self) -> None:
        self.last_was_dry_run |= self._page_has_dry_run

    def anchor_began(self, request: Request) -> None:
        if request.kind == "model" and not all(change.lasts for change in self._changes):
            self._anchor = fingerprint(request.body)

    def _owes_call(self, request: Request) -> bool:
        """Whether this is the same agent's next request, and offers the tool that is required next."""
        due = [change.tools[0] for change in self._changes if isinstance(change, RequireTool)]
        if not (due and self._answered and request.kind == "model" and request.agent == self._answered.agent):
            return False
        return any(tool.name in due for tool in provider_named(request.name).read_tools(request.body))

    def _is_anchor(self, request: Request) -> bool:
        """The SDK's retries of the anchor's request are changed as it was, until one is answered."""
        return self._anchor is not None and request.kind == "model" and self._anchor == fingerprint(request.body)

    def hint_for(self, request: Request) -> str | None:
        """For the fork's bundle, which shows it on the step."""
        return self._plan.changes.get(Hint.name) if self._is_anchor(request) else None

    def require_secrets(self, *texts: str) -> None:
        found = dict.fromkeys(name for text in texts for name in PLACEHOLDER.findall(text))
        if names := [name for name in found if name in self._secret_names]:
            if self._has_browser and (cookies := [name for name in names if name.startswith(COOKIE_PREFIX)]):
                cause = "This fork needs the recorded login, and the bundle holds no cookies."
                raise self._halt(CannotGoLive(f"{cause} {KEEP_COOKIES}. Or put a valid one in {', '.join(cookies)}."))
            others = ", ".join(name for name in self._hidden if name not in names)
            raise self._halt(
                CannotGoLive(
                    "This run cannot go live without a secret, and bundles hold none. "
                    f"Set the variable{'s' * (len(names) > 1)} {', '.join(names)}, in the environment or in .env, and "
                    f"try again. A value needs {MIN_LENGTH} characters or more, or must fit the pattern that hid it; "
                    "a stand-in will do." + (f" Later steps may need {others}." if others else "")
                )
            )

    def check_request(self, request: HttpRequest) -> None:
        self.require_secrets(request.url, request.body.decode("latin-1"), *(value for _, value in request.headers))

    def outgoing(self, passage: Passage, request: HttpRequest, as_now: Callable[[Json], Json]) -> HttpRequest:
        """What is sent in place of the program's own request."""
        self.check_request(request)
        if passage.request.kind != "model":
            return request
        if not self._plan.budget.covers(self.cost):
            raise self._halt(OverBudget("the budget ran out"))
        provider, asked = provider_named(passage.request.name), ModelRequest(request.url, passage.request.body)
        try:
            changed = self._changed(asked, provider, self._is_anchor(passage.request), as_now)
            if self._ceiling:
                if (capped := self._ceiling.admit(passage, changed, provider)) is None:
                    raise self._halt(OverBudget("the budget ran out"))
                changed = capped
            request = request if changed == asked else provider.rewrite(request, changed)
        except SymreplError as error:  # The program must not take it for a failure of its own.
            raise self._halt(CannotGoLive(str(error))) from None
        self._check_provider(replace(passage.request, body=changed.body))
        self._sent[passage] = real_time()
        self._asked[passage] = provider.model_of(changed) or provider.name, changed.url
        self._spend(Cost(calls=1))
        return request

    def _changed(
        self, request: ModelRequest, provider: Provider, is_anchor: bool, as_now: Callable[[Json], Json]
    ) -> ModelRequest:
        def restore(recorded: Json) -> Json:
            self.require_secrets(json.dumps(value := as_now(recorded)))
            return value

        if self._plan.history is not None:
            request = request._replace(body=provider.set_history(request.body, restore(json.loads(self._plan.history))))
        for change in self._changes:
            if change.lasts or is_anchor:
                request = change.restored(restore).rewrite(request, provider)
        request = request._replace(body=self._histories.restored(provider, request.body))
        return request._replace(body=provider.drop_thinking(request.body, self._stale)) if self._stale else request

    def _check_provider(self, request: Request) -> None:
        if server(request) not in self._servers:
            self._excuse(f"live model calls went to {server(request)}, which the recorded run did not use")
        for name, what in provider_named(request.name).side_effects(request.body).items():
            if not self.allows(name):
                raise self._halt(CannotGoLive(f"The next model call {what}. To let it, add --allow {name}."))

    def _spend(self, cost: Cost) -> None:
        self.cost += cost
        overdue = min(self._sent.values()) + 2 * self._longest_wait if self._sent else None
        self._on_spend(Progress(**vars(self.charged), problem=self.problem, overdue=overdue))

    def model_ended(self, passage: Passage, result: Result) -> None:
        route = passage.route
        if route.origin != "live":
            self._histories.add(provider_named(passage.request.name), passage.request, result)
        if route.origin != "live" and route.hint is None:
            return
        key = fingerprint(passage.request.body)
        reply = read_reply(provider := provider_named(passage.request.name), result)
        if changed := route.hint is not None or key == self._anchor:
            # These were signed for a prompt with the hint or the edit, which the program's later requests do not have.
            self._stale |= reply.signatures
        if route.origin != "live":
            return
        sent = self._sent.pop(passage, None)
        if result.cancelled:
            self._spend(Cost())
            return
        asked = server(passage.request), passage.request.body.get("model")
        if (problem := _problem_of(result, reply, provider)) is None:
            self._longest_wait = max(self._longest_wait, real_time() - sent if sent else 0)
            # A program may get past a refusal with another request, such as a shorter one.
            for mended in (key, asked):
                self._problems.pop(mended, None)
            if changed:
                self._anchor = self.refused_intervention = None
                self._changes, self._answered = after_reply(self._changes), passage.request
        elif problem.kind == "refused" and changed:
            self.refused_intervention = problem
        else:
            self._problems[key if problem.kind == "outage" else asked] = problem
        self._pay(passage, reply, key)

    def fetched(self, url: str, result: Result) -> None:
        """An answer that was made in the background is paid for when the program has it."""
        for end, (passage, key) in list(self._pending.items()):
            if url.partition("?")[0].endswith(end) and result.response and result.response.status < 400:
                del self._pending[end]
                self._pay(passage, read_reply(provider_named(passage.request.name), result), key)

    def _pay(self, passage: Passage, reply: Reply, key: bytes) -> None:
        if reply.pending:
            self._pending[reply.pending] = passage, key
            self._spend(Cost())
            return
        # A stream without `include_usage` reports none.
        guess = (len(text) // _CHARACTERS_A_TOKEN for text in (key, str(reply.message)) if reply.message)
        usage = reply.usage or Usage(*guess)
        model, url = self._asked.pop(passage, ("", ""))
        self._spend(cost := cost_of(usage, model, url, calls=0, own=self._plan.prices))
        if self._ceiling and not self._ceiling.settle(passage, usage, cost.dollars or 0):
            self._halt(OverBudget("the budget ran out"))


def _usages(bundle: Bundle) -> Iterator[Usage]:
    for call in bundle.calls:
        if call.request.kind == "model" and call.end and call.end.result.response:
            yield read_reply(provider_named(call.request.name), call.end.result).usage or Usage()


def _problem_of(result: Result, reply: Reply, provider: Provider) -> Problem | None:
    if result.raised is not None:
        return Problem("outage", f"a model call failed ({as_text(plain(result.raised))})")
    status = result.response.status if result.response else 0
    said = f"HTTP {status}: {reply.error or 'no reason given'}"
    if (fault := provider.fault(status, reply)) == "refusal":
        return Problem("refused", f"the provider refused a request ({said})")
    return Problem("outage", f"a model call failed ({said})") if fault else None
