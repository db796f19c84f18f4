"""The API at which a recorded run asked its model, in any format that a `Provider` can write."""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from symrepl._analyst.provider import PLAIN_REPLY_TOKENS, TIMEOUT, Prompt, Reply, failure
from symrepl._base.http import HttpRequest
from symrepl._bundle.environment import looks_secret
from symrepl._project.files import project_files
from symrepl._providers import Provider, Question, Server
from symrepl._providers.servers import is_under
from symrepl._trace import Json, Message, Usage

_OWN_FILES = (".py", ".toml", ".yaml", ".yml")
_KEY_ARGUMENTS = ("api_key", "openai_api_key", "auth_token", "headers", "default_headers", "**")
_SDK_CLIENT = re.compile(r"(OpenAI|Anthropic|genai\.Client)$")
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
        body = self._provider.write_request(Question(self._model, messages, (), min(most_tokens, PLAIN_REPLY_TOKENS)))
        request = self._provider.address(body, os.environ, self._url)
        if self._file and (servers := self._provider.servers_for(self._url)):
            request = _with_projects_key(request, servers[0], self._file, self._url)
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
    files = (file for file in project_files(Path.cwd()) if file.suffix in _OWN_FILES and file.is_file())
    texts = (file.read_text(errors="replace") for file in files if os.access(file, os.R_OK))
    in_variable = any(value.startswith(_origin(url)) and _names(value, url) for value in os.environ.values())
    return next((text for text in texts if _names(text, url)), "" if in_variable else None)


def _origin(url: str) -> str:
    return "://".join(urlsplit(url)[:2])


def _names(text: str, url: str) -> bool:
    address = re.escape(_origin(url)) + r"(?![\w.:@-])(?:/[\w./:@%~-]*)?"
    return any(is_under(url, base) for base in re.findall(address, text))


def _with_projects_key(request: HttpRequest, usual: Server, text: str, url: str) -> HttpRequest:
    """With the key that the file gives in the same call as the address. Its other keys are other services'."""
    if usual.authorise:
        return usual.with_credentials(request, os.environ)
    names: set[str] = set()
    for callee, arguments in _calls(text):
        if any(_names(value, url) for value in arguments.values()):
            given = [arguments[name] for name in _KEY_ARGUMENTS if name in arguments]
            names.update(name for name in _QUOTED_NAME.findall(" ".join(given)) if looks_secret(name))
            if not given and _SDK_CLIENT.search(callee):
                names.add(usual.key_variable)
    names &= set(os.environ)
    return (
        usual._replace(key_variable=names.pop()).with_credentials(request, os.environ) if len(names) == 1 else request
    )


def _calls(text: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each call's callee and arguments as source. A name that is assigned once brings its value along."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):
        return
    values = defaultdict(list)
    for node in nodes:
        if isinstance(node, ast.Assign):
            values[ast.unparse(node.targets[0])].append(ast.unparse(node.value))

    def source(argument: ast.expr) -> str:
        named = (values[each.id] for each in ast.walk(argument) if isinstance(each, ast.Name))
        return " ".join([ast.unparse(argument), *(each[0] for each in named if len(each) == 1)])

    for node in nodes:
        if isinstance(node, ast.Call):
            arguments = {each.arg or "**": source(each.value) for each in node.keywords}
            yield ast.unparse(node.func), arguments | {"*": " ".join(map(source, node.args))}
