"""The API at which a recorded run asked its model, in any format that a `Provider` can write."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from symrepl._analyst.provider import PLAIN_REPLY_TOKENS, TIMEOUT, Prompt, Reply, failure
from symrepl._base.http import HttpRequest
from symrepl._bundle.environment import looks_secret
from symrepl._project.files import project_files
from symrepl._providers import Provider, Server
from symrepl._providers.servers import is_under
from symrepl._trace import Json, Message, Usage

_OWN_FILES = (".py", ".toml", ".yaml", ".yml")
_QUOTED_NAME = re.compile(r"""["']([A-Z][A-Z0-9_]+)["']""")


class Client:
    """A key goes only to a server that the user's environment or project names, whatever `url` is."""

    def __init__(self, provider: Provider, url: str, model: str) -> None:
        self._provider, self._url, self._model = provider, url, model
        self._file = None if provider.server_of(url, os.environ) else file_that_names(url)
        self._http = httpx.Client(timeout=TIMEOUT)

    def reply(self, prompt: Prompt, schema: Json, most_tokens: int) -> Reply:
        # Little is known of this server, so the schema is asked for in words, which every model takes.
        told = prompt.with_schema(schema)
        messages = [Message("system", told.instructions)]
        messages += (Message("assistant" if at % 2 else "user", text) for at, text in enumerate(told.conversation))
        body = self._provider.write_request(self._model, messages, max_tokens=min(most_tokens, PLAIN_REPLY_TOKENS))
        request = self._provider.address(body, os.environ, self._url)
        if self._file and (servers := self._provider.servers_for(self._url)):
            request = _with_projects_key(request, servers[0], self._file)
        try:
            response = self._http.post(request.url, headers=dict(request.headers), content=request.body)
        except httpx.HTTPError as error:
            raise failure(error, "the key", self._url) from None
        read = self._provider.read_reply(response.content)
        if response.is_error or read.message is None:
            said = ValueError(read.error or f"the server answered with status {response.status_code} and no message")
            raise failure(said, "the key that the program uses", self._url, response.status_code)
        return Reply(read.message.text, read.usage or Usage())

    def close(self) -> None:
        self._http.close()


def file_that_names(url: str) -> str | None:
    """The text of a file of the user's project that has this server's address, or "" if only a variable has it."""
    parts = urlsplit(url)
    address = re.compile(re.escape(f"{parts.scheme}://{parts.netloc}") + r"(?![\w.:@-])(?:/[\w./:@%~-]*)?")

    def names(text: str) -> bool:
        return any(is_under(url, base) for base in address.findall(text))

    files = (file for file in project_files(Path.cwd()) if file.suffix in _OWN_FILES and file.is_file())
    texts = (file.read_text(errors="replace") for file in files if os.access(file, os.R_OK))
    in_variable = "" if any(names(value) for value in os.environ.values() if address.match(value)) else None
    return next(filter(names, texts), in_variable)


def _with_projects_key(request: HttpRequest, usual: Server, text: str) -> HttpRequest:
    """With the one key that the file reads, or with the SDK's own where that file gives it none."""
    names = {name for name in _QUOTED_NAME.findall(text) if looks_secret(name) and name in os.environ}
    if usual.authorise or not (names or "api_key" in text):
        return usual.with_credentials(request, os.environ)
    return (
        usual._replace(key_variable=names.pop()).with_credentials(request, os.environ) if len(names) == 1 else request
    )
