"""What is installed here, and whether symrepl works with it."""

import contextlib
import functools
import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from symrepl._base.errors import RecordingWarning
from symrepl._base.settings import load_settings, settings_file
from symrepl._engine.hooks import adapters, installer
from symrepl._providers import PROVIDERS

_TESTED_SDKS = {
    "openai": ("2", "3"),
    "anthropic": ("0.125", "2"),
    "google-genai": ("3",),
    "boto3": ("1",),
    "ollama": ("0.6",),
    "litellm": ("1",),
    "requests": ("2",),
}
_FRAMEWORKS = {
    "ag2": "AG2",
    "agents.repl": "OpenAI Agents",
    "autogen": "AG2 classic",
    "autogen_agentchat": "AgentChat",
    "autogen_ext.agents.web_surfer": "WebSurfer",
    "botocore.session": "botocore",
    "crewai": "CrewAI",
    "google.adk.runners": "Google ADK",
    "google.auth": "google-auth",
    "langchain_core.tools.base": "LangChain",
    "langgraph.pregel": "LangGraph",
    "mcp": "MCP",
    "playwright": "Playwright",
    "pydantic_ai": "Pydantic AI",
    "strands": "Strands",
}
"""By the module that its adapter waits for. An adapter cannot be asked its name where its framework is absent."""
_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_PROBE_SECONDS = 30
_SEE_DOCS = "pip install the version that symrepl's docs/frameworks.md lists"


@dataclass(frozen=True, kw_only=True)
class Checkup:
    name: str
    status: Literal["ok", "absent", "untested", "unavailable", "broken"]
    """Only `broken` keeps a run from being recorded as it should be."""
    version: str | None = None
    detail: str = ""
    fix: str | None = None


def checkups() -> Iterator[Checkup]:
    yield _settings()
    titles = sorted(each.title or each.name for each in PROVIDERS.values())
    yield Checkup(name="providers", status="ok", detail="; ".join(titles))
    for name, tested in _TESTED_SDKS.items():
        version = adapters.version_of(name)
        yield (
            _versioned(name, name, tested, "recorded through its HTTP client")
            if version
            else Checkup(name=name, status="absent")
        )
    installer.install()
    for module in adapters.entry_points():
        checkup, adapter = _adapter(module), adapters.loaded.get(module)
        yield replace(checkup, name=adapter.name if adapter else _FRAMEWORKS.get(module, module))
    for part in sorted(adapters.broken.keys() - adapters.entry_points().keys()):
        yield Checkup(
            name=part, status="broken", detail=f"its adapter does not fit: {adapters.broken[part]}", fix=_SEE_DOCS
        )
    yield _chromium()
    yield _docker()


def _settings() -> Checkup:
    checkup = functools.partial(Checkup, name="settings")
    mistakes: list[str] = []
    settings = load_settings(mistakes.append)
    if mistakes:
        detail = " ".join(mistakes) + " Nothing is recorded." * settings.disable
        return checkup(status="broken", detail=detail, fix="correct each setting that is named")
    folder = settings.dir.absolute()
    existing = next(filter(Path.exists, (folder, *folder.parents)))
    if existing.is_file() or not os.access(existing, os.W_OK):
        return checkup(status="broken", detail=f"{folder} cannot be written", fix="export SYMREPL_DIR=FOLDER")
    if settings.disable:
        return checkup(status="unavailable", detail="recording is turned off", fix="export SYMREPL_DISABLE=0")
    if settings.sample == 0:
        return checkup(status="unavailable", detail="sample is 0, so no run is recorded", fix="export SYMREPL_SAMPLE=1")
    facts = [
        f"read from {settings_file()}" if settings_file() else "there is no pyproject.toml here or above",
        f"bundles go to {settings.dir}",
        "every run is recorded" if settings.sample == 1 else f"{100 * settings.sample:g}% of runs are recorded",
        f"your redaction patterns: {', '.join(settings.redact) or 'none'}",
    ]
    return checkup(status="ok", detail="; ".join(facts))


def _adapter(module: str) -> Checkup:
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        return Checkup(name=module, status="absent")
    try:
        with warnings.catch_warnings(action="ignore", category=RecordingWarning):
            importlib.import_module(module)
            # Importing a framework makes its adapter wait for the optional parts.
            for part in adapters.awaited.keys() - adapters.entry_points().keys():
                with contextlib.suppress(ImportError):
                    importlib.import_module(part)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and module not in adapters.active and "." in module:
            is_itself = f"{module}.".startswith(f"{error.name}.")
            return Checkup(name=module, status="absent", detail="" if is_itself else f"it needs {error.name}")
        if module not in sys.modules:
            return Checkup(name=module, status="broken", detail=f"it does not import: {error}", fix="pip check")
    return _versioned_adapter(module)


def _versioned_adapter(module: str) -> Checkup:
    adapter = adapters.loaded.get(module)
    if module not in adapters.broken and adapter is not None:
        return _versioned(module, adapter.distribution, adapter.tested, "its adapter is active")
    detail = f"its adapter does not fit: {adapters.broken.get(module)}"
    if adapter is None:
        return Checkup(name=module, status="broken", detail=detail, fix=_SEE_DOCS)
    version = adapters.version_of(adapter.distribution)
    return Checkup(
        name=module, status="broken", version=version, detail=detail, fix=_pin(adapter.distribution, adapter.tested)
    )


def _versioned(name: str, distribution: str, tested: Sequence[str], detail: str) -> Checkup:
    version = adapters.version_of(distribution)
    if any(f"{version}.".startswith(f"{start}.") for start in tested):
        return Checkup(name=name, status="ok", version=version, detail=detail)
    detail += f", but only {', '.join(f'{start}.x' for start in tested)} was tested"
    return Checkup(name=name, status="untested", version=version, detail=detail, fix=_pin(distribution, tested))


def _pin(distribution: str, tested: Sequence[str]) -> str:
    return f'pip install "{distribution}=={tested[-1]}.*"'


def _chromium() -> Checkup:
    fix = "playwright install --with-deps chromium"
    browser = next(filter(None, map(shutil.which, _BROWSERS)), None) or _playwrights_chromium()
    if browser is None:
        return Checkup(name="Chromium", status="absent", detail="needed only for runs with a browser", fix=fix)
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-sync"]
    flags += ["--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        works, said = _probe(browser, *flags, f"--user-data-dir={profile}", "--dump-dom", "about:blank")
    if not works:
        return Checkup(name="Chromium", status="unavailable", detail=f"{browser} does not start: {said}", fix=fix)
    version = next((word for word in _probe(browser, "--version")[1].split() if word[0].isdigit()), None)
    return Checkup(name="Chromium", status="ok", version=version, detail=f"{browser} opens a page")


def _playwrights_chromium() -> str | None:
    ask = "import playwright.sync_api as api\nwith api.sync_playwright() as p: print(p.chromium.executable_path)"
    works, path = _probe(sys.executable, "-P", "-c", ask)
    return path if works and Path(path).exists() else None


def _docker() -> Checkup:
    need = "needed only to run code in a container after a fork's anchor"
    if shutil.which("docker") is None:
        return Checkup(name="Docker", status="absent", detail=need, fix="sudo apt-get install docker.io")
    works, said = _probe("docker", "version", "--format", "{{.Server.Version}}")
    if works:
        return Checkup(name="Docker", status="ok", version=said, detail="its daemon answers")
    fix = "sudo usermod -aG docker $USER" if "permission denied" in said.lower() else "sudo systemctl start docker"
    return Checkup(name="Docker", status="unavailable", detail=f"its daemon does not answer; {need}", fix=fix)


def _probe(*command: str) -> tuple[bool, str]:
    """Whether the command worked, and its last line."""
    try:
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return ran.returncode == 0, (ran.stderr if ran.returncode else ran.stdout).strip().rpartition("\n")[2]
