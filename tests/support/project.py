"""A user's folder with programs in it, beside a scripted model server.

Importing a framework takes seconds, so `run`, `replay`, `fork` and `repair` share warm processes between tests.
`cli` forks one that has imported other people's libraries. `python` starts a fresh one, exactly as a user does.
"""

import json
import os
import re
import subprocess
import sys
import textwrap

from support.warm_python import WarmPython
from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import read_bundle
from symrepl._fork.fork import Forks, Intervention
from symrepl._fork.limits import Limits
from symrepl._fork.replay import replay_all
from symrepl._runner.pool import Pool
from symrepl._trials.tasks import Tasks

SLOW_IMPORTS = {
    "openai": ["openai", "openai.resources.chat.completions"],
    "anthropic": ["anthropic"],
    "boto3": ["boto3", "botocore.auth"],
    "google": ["google.genai"],
    "aiohttp": ["aiohttp"],
    "requests": ["requests"],
    "ollama": ["ollama", "httpcore"],
    "litellm": ["litellm", "openai.resources.chat.completions"],
    "httpx": ["httpx", "httpcore"],
    "ag2": ["ag2", "ag2.config", "openai.resources.chat.completions"],
    "crewai": ["crewai", "openai.resources.chat.completions"],
    "autogen": ["autogen", "openai.resources.chat.completions"],
    "autogen_agentchat": ["autogen_agentchat.teams", "autogen_ext.models.openai", "openai.resources.chat.completions"],
    "autogen_ext.agents.web_surfer": ["autogen_ext.agents.web_surfer"],
    "agents": ["agents", "openai.resources.responses"],
    "google.adk.runners": ["google.adk.runners", "google.adk.agents.llm_agent", "google.adk.models.google_llm"],
    "langchain_openai": ["langchain_openai", "langchain.agents", "openai.resources.chat.completions"],
    "pydantic_ai": ["pydantic_ai", "pydantic_ai.models.openai", "openai.resources.chat.completions"],
    "strands": ["strands", "strands.models.openai", "openai.resources.chat.completions"],
    "playwright": ["playwright.async_api", "playwright.sync_api"],
}
CLI_IMPORTS = (
    "typer",
    "rich.table",
    "rich.progress",
    "pydantic.main",
    "pydantic.type_adapter",
    "jinja2",
    "scipy.stats",
    "yaml",
    "charset_normalizer",
    "wrapt",
    "asyncio",
    "importlib.metadata",
)


class Workers:
    """The warm processes. They keep the folder and environment that they started with."""

    def __init__(self):
        self.pool = Pool()
        self._pythons = {}

    def python_for(self, source):
        imported = set(re.findall(r"^\s*(?:from|import) ([\w.]+)", source, re.MULTILINE))
        imported |= {name.partition(".")[0] for name in imported}
        modules = tuple(sorted({module for name in imported for module in SLOW_IMPORTS.get(name, ())}))
        return self.python_with(modules)

    def python_with(self, modules):
        if modules not in self._pythons:
            self._pythons[modules] = WarmPython(modules)
        return self._pythons[modules]

    def close(self):
        self.pool.__exit__()
        for python in self._pythons.values():
            python.close()


class Project:
    def __init__(self, folder, server, workers):
        self.folder = folder
        self.server = server
        self._workers = workers

    def write(self, source, name="app.py"):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(source))
        return file

    def edit(self, old, new, name="app.py"):
        source = (self.folder / name).read_text()
        assert old in source
        (self.folder / name).write_text(source.replace(old, new))

    @property
    def bundles(self):
        return sorted((self.folder / ".symrepl/bundles").glob("*.symrepl"), key=lambda path: path.stat().st_mtime_ns)

    @property
    def effects(self):
        """The lines that the programs' tools have appended to `effects.log`."""
        log = self.folder / "effects.log"
        return log.read_text().splitlines() if log.exists() else []

    def run(self, *argv, name="app.py", env=None, stdin=""):
        python = self._workers.python_for((self.folder / name).read_text())
        return python.run([name, *argv], _environment(env), stdin)

    def record(self, source, *argv, name="app.py", **options):
        """Write a script that calls its recorded function once, run it, and return the bundle."""
        self.write(source, name)
        before = set(self.bundles)
        ran = self.run(*argv, name=name, **options)
        fresh = set(self.bundles) - before
        assert len(fresh) == 1, ran.stderr
        return fresh.pop()

    def replay(self, bundle, on_divergence="stop", **limits):
        (result,) = replay_all([read_bundle(bundle)], on_divergence, _limits(**limits), self._workers.pool)
        if isinstance(result, SymreplError):
            raise result
        return result

    def fork(self, bundle, at, hint=None, output=None, trials=1, **limits):
        """Returns the trials."""
        forks = Forks(read_bundle(bundle), self._workers.pool, _limits(**limits))
        return list(forks.run([Intervention(step=at, hint=hint, output=output)] * trials))

    def forks(self, bundle, **limits):
        return Forks(read_bundle(bundle), self._workers.pool, _limits(**limits), for_verdict=True)

    def repair(self, bundle, trials=4, **limits):
        from symrepl._repair.batch import search

        return search(self.forks(bundle, **limits), trials)

    def python(self, *argv, env=None, cwd=None, stdin=""):
        """In `env`, None removes a variable."""
        command = [sys.executable, *map(str, argv)]
        return subprocess.run(command, env=_environment(env), cwd=cwd, input=stdin, capture_output=True, text=True)

    def module(self, name, *argv, env=None, cwd=None, stdin="", warm=()):
        """`python -m NAME`, in a process that has imported the modules in `warm`."""
        command = ["-m", name, *map(str, argv)]
        # Python reads its own variables only as it starts.
        if not warm or any(variable.startswith(("PYTHON", "LC_", "LANG", "TZ")) for variable in env or ()):
            return self.python(*command, env=env, cwd=cwd, stdin=stdin)
        return self._workers.python_with(warm).run(command, _environment(env), stdin, cwd)

    def cli(self, *argv, fresh=False, **options):
        """With `--json`, the result's `objects` are the parsed lines."""
        # A command that asks an analyst imports its SDK.
        sdks = SLOW_IMPORTS["openai"] if any(str(word).startswith("openai:") for word in argv) else ()
        ran = self.module("symrepl", *argv, warm=() if fresh else (*CLI_IMPORTS, *sdks), **options)
        assert "Traceback" not in ran.stderr, ran.stderr
        ran.objects = [json.loads(line) for line in ran.stdout.splitlines()] if "--json" in argv else []
        return ran

    @property
    def offline(self):
        """For `env`: no key and no server."""
        return dict.fromkeys(self.server.env)


def run_tasks(name, tasks, pool, limits, out, **options):
    """One trial of each task, in order."""
    target = Tasks(name, tasks, pool, limits, **options)
    return [target.arm(task, out).run(limits.budget) for task in tasks]


def _limits(allow=(), check=None, max_calls=500, max_tokens=10**6, timeout=90):
    return Limits.of(allow, check, max_calls, max_tokens, timeout)


def _environment(changes):
    return {name: value for name, value in (os.environ | (changes or {})).items() if value is not None}
