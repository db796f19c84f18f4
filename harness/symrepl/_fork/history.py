"""Where a turn's bundle holds the conversation so far, and a copy of it that holds another."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from symrepl._bundle.reader import Bundle
from symrepl._bundle.records import About
from symrepl._bundle.secrets import map_text
from symrepl._bundle.values import plain
from symrepl._trace import Json, Trace, as_text
from symrepl._trace.conversations import holds, texts_in

Changes = Mapping[str, str]
"""What was said in the record, and what the fork said in its place."""


def has_any(value: Json, answers: Sequence[str]) -> bool:
    return any(holds(text, answer) for text in texts_in(value) for answer in answers)


def memories_in(bundle: Bundle, questions: Sequence[str], answers: Sequence[str]) -> Iterator[str]:
    """The tools and requests that gave the turn its history. Run now, they would give the recorded future too."""
    for call in bundle.calls:
        request, output = call.begin.request, plain(call.end.result.output) if call.end else None
        if request.kind in ("tool", "http") and has_any(output, answers) and has_any(output, questions):
            yield request.name


def answer_of(trace: Trace) -> str:
    return _last_reply(trace) or as_text(trace.result)


def _last_reply(trace: Trace) -> str:
    return next((step.reply.text for step in reversed(trace.steps) if step.reply and step.reply.text), "")


def answers_of(trace: Trace) -> list[str]:
    """A program may remember the model's last words, or what it made of them."""
    return [text for text in (_last_reply(trace), *_sentences(trace.result).values()) if text.strip()]


def _sentences(result: Json) -> dict[str, str]:
    """The result itself if it is text, or else those of its fields that hold several words."""
    if isinstance(result, str):
        return {"": result}
    fields = result if isinstance(result, dict) else {}
    return {name: text for name, text in fields.items() if isinstance(text, str) and " " in text}


def new_answers(old: Trace, new: Trace) -> Changes:
    before, after = _sentences(old.result), _sentences(new.result)
    pairs = [
        (_last_reply(old), _last_reply(new)),
        *((text, after[key]) for key, text in before.items() if key in after),
    ]
    return {was.strip(): now.strip() for was, now in pairs if was.strip() and was != now}


def with_changes(bundle: Bundle, changes: Changes, memories: Sequence[str], voice: str) -> Bundle:
    def changed(value: Json) -> Json:
        return map_text(value, lambda text: _exchanged(text, changes))

    calls = []
    for call in bundle.calls:
        request, end = call.request, call.end
        if request.kind != "model" and request.name not in memories:  # Its answer holds for its recorded request alone.
            calls.append(call)
            continue
        if end is not None and request.kind != "model" and (output := changed(end.result.output)) != end.result.output:
            response = end.result.response
            headers = (
                tuple(each for each in response.headers if each[0].lower() != "content-length") if response else ()
            )
            response = response and replace(response, headers=headers, chunks=())
            end = replace(end, result=replace(end.result, output=output, response=response))
        begin = replace(call.begin, request=replace(request, body=changed(request.body)))
        calls.append(replace(call, begin=begin, end=end))
    header = replace(bundle.header, args=changed(bundle.header.args), kwargs=changed(bundle.header.kwargs))
    about = About.merged([replace(bundle.about, task=changed(bundle.about.task)), About(tags=(f"user={voice}",))])
    return replace(bundle, header=header, about=about, calls=tuple(calls), label=None)


def _exchanged(text: str, changes: Changes) -> str:
    """In one pass, so that a new answer is never taken for an old one. A store may hold its history as JSON."""
    if (whole := changes.get(text, changes.get(text.strip()))) is not None:
        return whole
    held = {old: new for old, new in changes.items() if holds(text, old)}
    if text.lstrip().startswith(("{", "[")):
        held = {
            json.dumps(old, ensure_ascii=only_ascii)[1:-1]: json.dumps(new, ensure_ascii=only_ascii)[1:-1]
            for old, new in held.items()
            for only_ascii in (True, False)
        }
    any_of = "|".join(map(re.escape, sorted(held, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{any_of})(?!\w)", lambda found: held[found[0]], text) if held else text
