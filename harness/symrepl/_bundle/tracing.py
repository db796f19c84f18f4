"""From a bundle to a trace. Messages are parsed on reading, so a better parser helps old bundles."""

from dataclasses import replace
from typing import cast
from urllib.parse import urlsplit

from symrepl._bundle.browser_lines import browser_lines
from symrepl._bundle.parts import Chain, whole
from symrepl._bundle.reader import Bundle, Call
from symrepl._bundle.records import Result
from symrepl._bundle.values import has_opaque, plain
from symrepl._providers import PROVIDERS, ModelRequest, Provider, Reply
from symrepl._trace import History, Json, Kind, Message, Prompts, Step, ToolSpec, Trace, as_text
from symrepl._trace.conversations import texts_in

_OPENING_STEPS = 3


def to_trace(bundle: Bundle) -> Trace:
    conversations, last_anchor = _Conversations(), last_anchor_of(bundle)
    steps = tuple(
        _step(index, call, bundle, conversations, anchor=index <= last_anchor)
        for index, call in enumerate(bundle.steps)
    )
    if lines := browser_lines(bundle):
        steps = tuple(replace(step, browser=lines.get(step.index, ())) for step in steps)
    if written := _changes_by_step(bundle):
        steps = tuple(replace(step, changes=tuple(written.get(step.index, ()))) for step in steps)
    header, about, finish = bundle.header, bundle.about, bundle.finish
    if header.parent and (model := header.parent.model):
        steps = tuple(replace(step, name=model) if step.prompt and step.origin == "live" else step for step in steps)
    return Trace(
        id=header.id,
        source=str(bundle.path),
        steps=steps,
        task=about.task or _task([*header.args, *header.kwargs.values()], steps),
        outcome=bundle.outcome,
        result=plain(finish.result) if finish else None,
        error=as_text(plain(finish.raised)) or None if finish else None,
        reason=bundle.reason,
        task_id=about.task_id,
        conversation_id=about.conversation_id,
        tags=about.tags,
        started=header.started,
        parent=header.parent,
        entry=str(header.entry),
        commit=header.setting.commit,
        packages=about.packages,
        notes=about.notes + _dry_runs(bundle) + _other_writers(bundle),
        changes=next((state.changes for state in bundle.states if state.final), None),
        trace_id=header.trace_id,
        opinion=bundle.opinion,
    )


def last_anchor_of(bundle: Bundle) -> int:
    """A fork needs its whole prefix, so none starts after a value that could not be stored."""
    return -1 if has_opaque([bundle.header.args, bundle.header.kwargs]) else last_answerable(bundle)


def last_answerable(bundle: Bundle) -> int:
    for index, call in enumerate(bundle.steps):
        if call.end and call.begin.request.effect != "state" and has_opaque(call.end.result.output):
            return index
    return len(bundle.steps) - 1


def _changes_by_step(bundle: Bundle) -> dict[int | None, list[str]]:
    steps, changes = (
        {call.begin.call: call.step for call in bundle.calls if bundle.states},
        dict[int | None, list[str]](),
    )
    for state in (state for state in bundle.states if state.by is not None):
        changes.setdefault(steps.get(state.by or 0), []).extend(state.changes)
    return changes


def _other_writers(bundle: Bundle) -> tuple[str, ...]:
    changes = list(dict.fromkeys(line for state in bundle.states if state.outside for line in state.changes))
    return (f"another writer changed the state during this run ({'; '.join(changes[:5])})",) if changes else ()


def _dry_runs(bundle: Bundle) -> tuple[str, ...]:
    names = [call.begin.request.name for call in bundle.calls if call.end and call.end.origin == "dry-run"]
    names += [traffic.request.name for traffic in bundle.traffic if traffic.origin == "dry-run"]
    if not names:
        return ()
    return (f"this fork is simulated: {', '.join(dict.fromkeys(names))} got a made-up answer, and did not happen",)


def read_reply(provider: Provider, result: Result) -> Reply:
    return provider.read_reply(as_text(plain(result.output)))


def _task(arguments: list[Json], steps: tuple[Step, ...]) -> str:
    """The first sentence among the arguments that a step was given, else what a user said.

    An argument that no step saw may be the expected answer, which must reach no judge and no hint.
    """
    texts = [argument for argument in arguments if isinstance(argument, str)]
    opening = steps[:_OPENING_STEPS]
    said = [message.text for step in opening for message in step.new_messages if message.role == "user"]
    given = "\n".join(as_text(step.arguments) + "".join(map(str, step.new_messages)) for step in opening)
    if not steps:
        return next(iter(texts), "")
    if sentence := next((text for text in texts if " " in text and text.strip() in given), None):
        return sentence
    # A later turn's prompt begins with its history, and its question may be a field of an argument, or one word.
    first = next((step.new_messages for step in opening if step.prompt), ())
    roles = [message.role for message in first]
    if "assistant" in roles and roles[-1] == "user":
        inside = [text for text in texts_in(arguments) if " " in text.strip() and text.strip() in first[-1].text]
        if inside or first[-1].text in texts_in(arguments):
            return max(inside, key=len, default=first[-1].text)
    return next(iter(said), "")


def _step(index: int, call: Call, bundle: Bundle, conversations: "_Conversations", anchor: bool) -> Step:
    request, end = call.begin.request, call.end
    result = end.result if end else Result()
    step = Step(
        index=index,
        kind=cast(Kind, request.kind),
        agent=request.agent,
        name=request.name,
        purpose=request.purpose,
        error=as_text(plain(result.raised)) or result.error or ("cancelled" if result.cancelled else None),
        finished=end is not None,
        started=call.begin.time,
        ended=end.time if end else None,
        anchor=anchor,
        origin=end.origin if end else "live",
        hint=end.hint if end else None,
        effect=request.effect,
    )
    provider = PROVIDERS.get(request.name) if request.kind == "model" else None
    if provider is None or not isinstance(request.body, dict):
        return replace(step, arguments=plain(whole(request.body)), output=plain(result.output))
    prompt, new_messages = conversations.prompt(provider, request.body)
    model = provider.model_of(ModelRequest(request.target.url if request.target else "", request.body))
    step = replace(
        step,
        name=model or request.name,
        provider=provider.vendor_at(request.target.url if request.target else ""),
        prompt=prompt,
        new_messages=new_messages,
        tools=conversations.tools(provider, request.body),
    )
    return _with_reply(step, provider, result, bundle)


def _with_reply(step: Step, provider: Provider, result: Result, bundle: Bundle) -> Step:
    if result.response is None:
        return step
    reply = read_reply(provider, result)
    for call in reversed(bundle.calls) if reply.pending else ():
        target = call.begin.request.target
        if call.end and call.end.result.response and target and urlsplit(target.url).path.endswith(reply.pending or ""):
            reply = read_reply(provider, call.end.result)
            break
    error = reply.error
    if result.response.status >= 400:
        error = f"HTTP {result.response.status}: {error or as_text(plain(result.output))[:500]}"
    return replace(
        step,
        reply=reply.message,
        output=None if reply.message is None else str(reply.message),
        usage=reply.usage,
        stop_reason=reply.stop_reason,
        error=step.error or error,
    )


class _Conversations:
    """A cache that parses each stored message once, however many requests repeat it."""

    def __init__(self) -> None:
        self._prompts = Prompts()
        self._parsed: dict[tuple[str, History | None, Chain], History | None] = {}
        self._tools: dict[tuple[str, Chain], tuple[ToolSpec, ...]] = {}

    def prompt(self, provider: Provider, body: dict[str, Json]) -> tuple[History, tuple[Message, ...]]:
        chain = body.get(provider.conversation_key)
        system = provider.read_system(whole({key: value for key, value in body.items() if value is not chain}))
        if not isinstance(chain, Chain):
            return self._prompts.add((*system, *provider.read_item(chain)))
        start, new = self._prompts.add(system) if system else (None, ())
        unread = []
        while chain.before is not None and (provider.endpoint, start, chain) not in self._parsed:
            unread.append(chain)
            chain = chain.before
        history, added = self._parsed.get((provider.endpoint, start, chain), start), list(new)
        for link in reversed(unread):
            history, new = self._prompts.add(provider.read_item(link.item), after=history)
            self._parsed[provider.endpoint, start, link] = history
            added += new
        return history or History(), tuple(added)

    def tools(self, provider: Provider, body: dict[str, Json]) -> tuple[ToolSpec, ...]:
        offered = body.get("tools", body.get("functions"))
        if not isinstance(offered, Chain):
            return provider.read_tools({key: value for key, value in body.items() if isinstance(value, dict)})
        if (provider.endpoint, offered) not in self._tools:
            others = {key: value for key, value in body.items() if key != provider.conversation_key}
            self._tools[provider.endpoint, offered] = provider.read_tools(whole(others))
        return self._tools[provider.endpoint, offered]
