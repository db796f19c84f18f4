"""Recorded answers, made fit for the process that is given them."""

import contextlib
import json
from collections.abc import Sequence

from symrepl._bundle.reader import Bundle, Call
from symrepl._bundle.records import Response, Result, is_step
from symrepl._bundle.secrets import map_text
from symrepl._bundle.values import NotRebuildableError, decode, encode_bytes, has_opaque
from symrepl._engine.effects.dry_runs import dry_run_object
from symrepl._engine.gate import Gate, Passage
from symrepl._engine.interventions import CallingAnswer
from symrepl._engine.playback.draws import Aliases
from symrepl._providers import ModelRequest, provider_named
from symrepl._trace import Json, Message, Origin


class Answers:
    """A bundle's answers, with today's paths and secrets in them."""

    def __init__(self, bundle: Bundle, gate: Gate, aliases: Aliases) -> None:
        self._bundle = bundle
        self._gate = gate
        self._aliases = aliases

    def as_now(self, stored: Json) -> Json:
        """A recorded value with today's paths, and the secrets that are known here."""
        secrets, names = self._gate.recorder.secrets, self._bundle.about.redacted
        return map_text(stored, lambda text: self._aliases.to_real(secrets.fill(text, names)))

    def served(self, result: Result) -> Result:
        response = result.response
        return result.replace(
            output=self.as_now(result.output),
            raised=self.as_now(result.raised),
            error=self.as_now(result.error),
            detail=self.as_now(result.detail),
            response=response and response.replace(headers=tuple(map(tuple, self.as_now(response.headers)))),
        )

    def example_of(self, passage: Passage) -> object:
        """What this tool gave when recorded: at this very step, or else at any."""
        namesakes = (call for call in self._bundle.calls if call.begin.request.name == passage.request.name)
        for call in filter(None, (passage.route.recorded, *namesakes)):
            if call.end is not None and call.end.result.output is not None and not has_opaque(call.end.result.output):
                with contextlib.suppress(NotRebuildableError):
                    return decode(call.end.result.output)
        return None

    @staticmethod
    def made_up_response(passage: Passage) -> Result:
        """For a request that `--output` or a dry run answers."""
        request, text = passage.request, passage.route.text or ""
        content_type = "application/json"
        chunks: Sequence[bytes] = [json.dumps(dry_run_object(text)).encode()]
        if request.kind == "model" and request.target is not None:
            provider, asked = provider_named(request.name), ModelRequest(request.target.url, request.body)
            reply = text.reply if isinstance(text, CallingAnswer) else Message("assistant", text)
            content_type, chunks = provider.write_answer(asked, reply)
        response = Response(status=200, headers=(("content-type", content_type),), chunks=tuple(map(len, chunks[:-1])))
        return Result(output=encode_bytes(b"".join(chunks)), response=response)

    def copy(self, call: Call, within: int, origin: Origin) -> int:
        """Write into the fork's bundle a call from inside a tool that did not run, and return its number there."""
        recorder, request = self._gate.recorder, call.request
        number = recorder.begin(request.replace(body=self.as_now(request.body)), within)
        self._gate.steps[origin] += is_step(request, within)
        if call.end is not None:
            result = self.served(call.end.result)
            response = result.response and result.response.replace(tick=recorder.tick())
            recorder.end(number, result.replace(response=response), origin, call.end.hint)
        return number
