"""Every code block of the manual, tested as support/manual.py describes."""

import functools
import json
import re
import shlex
import shutil
import subprocess
import tomllib

import pytest
from typer.main import get_command

from support.manual import PAGES, ROOT, blocks, not_printed
from support.model_server import Call
from symrepl._base.settings import load_settings
from symrepl._cli.app import app


def desk(request):
    order = int(re.search(r"\d{4}", request.text)[0])
    if not request.tool_results:
        return Call("find_order", order=order)
    total = json.loads(request.tool_results[0])["total"] if "in full" in request.text else 1
    return Call("refund", order=order, amount=total) if len(request.tool_results) == 1 else "Done."


def team(request):
    """As the demo's model does, the clerk stops at the parcel's id unless it is told to go on."""
    if "Repeat the note" in request.text:
        return request.last.removeprefix("Note: ")
    if not request.tool_results:
        return Call("find_order", order_id=re.search(r"\d{4}", request.text)[0])
    if city := re.search(r'"city": "(\w+)"', request.text):
        return f"It is in {city[1]}."
    parcel = re.search(r"PX-\d+", request.text)[0]
    is_told = "track_parcel" in request.last or "Never stop" in request.text
    return Call("track_parcel", parcel_id=parcel) if is_told else f"The parcel is {parcel}."


def set_up(project, example):
    leftovers = shutil.ignore_patterns(".symrepl", "*.db", "__pycache__")
    shutil.copytree(ROOT / "examples" / example, project.folder, ignore=leftovers, dirs_exist_ok=True)
    if example == "demo":
        shutil.copytree(ROOT / "bundles/demo", project.folder, dirs_exist_ok=True)
    project.server.script = desk if example == "desk" else team
    project.write("__pycache__/\n", ".gitignore")
    identity = "git config user.name test && git config user.email test@example.com"
    subprocess.run(f"git init -q && {identity} && git add . && git commit -qm Start", shell=True, check=True)


def run(project, line):
    for name, pattern in {"$RUN": ".symrepl/bundles/*.symrepl", "$FORK": "**/forks/**/*.symrepl"}.items():
        if name in line:
            line = line.replace(name, str(max(project.folder.glob(pattern), key=lambda path: path.stat().st_mtime_ns)))
    program, *words = shlex.split(line, comments=True)
    if program == "symrepl":
        return project.cli(*words, env={"COLUMNS": "200"})
    if program == "python":
        return project.run(*words[1:], name=words[0])
    if program == "pytest":
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_XDIST_WORKER": None}
        words, warm = ["-p", "symrepl._pytest.plugin", *words], ("httpx", "vcr", "pydantic.main")
        return project.module("pytest", *words, env=env, warm=warm)
    return subprocess.run(line, shell=True, capture_output=True, text=True)


def runs_here(block):
    return not block.mark and block.language in ("sh", "console", "python")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(map(runs_here, blocks(page)))], ids=lambda page: page.stem
)
def test_the_page_does_what_it_shows(project, page):
    example = re.search(r"<!-- in: (\w+) -->", page.read_text())
    set_up(project, example[1] if example else "demo")
    wrong = []
    for block in blocks(page):
        if block.mark == "file":
            project.write(block.text, block.argument)
        elif runs_here(block):
            if block.language == "python":
                project.write(block.text, "block.py")
            for line, shown in block.commands or [("python block.py", [])]:
                ran = run(project, line)
                print(f"$ {line}  [{ran.returncode}]\n{ran.stdout}{ran.stderr}")
                if ran.returncode != line.endswith("# exits with 1"):
                    wrong.append(f"{line}: exit status {ran.returncode}")
                wrong += [f"{line}: {each}" for each in not_printed(shown, ran.stdout + ran.stderr)]
    assert wrong == []


def test_output_that_differs_or_is_out_of_order_is_noticed():
    assert not_printed(["2 of …  passed", "first", "3 of 3"], "first\n2 of 2 passed") == ["first", "3 of 3"]


@functools.cache
def commands():
    found = dict(get_command(app).commands)
    return found | {f"eval {name}": command for name, command in found["eval"].commands.items()}


def unknown_words(line):
    """The subcommand or options of a `symrepl …` line that the parser does not have."""
    words = line.split()[1:]
    name = " ".join(words[: 2 if words[0] == "eval" else 1])
    if (command := commands().get(name)) is None:
        return [name]
    known = {"--help", *(flag for option in command.params for flag in (*option.opts, *option.secondary_opts))}
    return [word for word in words if re.fullmatch(r"--[a-z-]+", word) and word not in known]


def test_every_command_that_is_named_exists_with_its_options():
    assert unknown_words("symrepl fork RUN --at 2 --nudge x") == ["--nudge"]
    for page in PAGES:
        lines = re.findall(r"`(symrepl [a-z][^`]*)`", page.read_text())
        for block in blocks(page):
            lines += [line for line, _ in block.commands if line.startswith("symrepl ")]
        assert [(page.name, line) for line in lines if unknown_words(line)] == []


def test_blocks_that_do_not_run_here_are_accounted_for():
    for page in PAGES:
        for block in blocks(page):
            assert block.mark or block.language in ("sh", "console", "python", "toml", "json"), page.name
            if block.language == "python" and block.mark != "from":
                compile(block.text, page.name, "exec")
            if block.language == "json":
                json.loads(block.text)
            if block.mark == "run by":
                assert page.name in (ROOT / block.argument).read_text()
            if block.mark == "from":
                quoted = [line.replace("...", "…") for line in block.text.splitlines()]
                assert not_printed(quoted, (ROOT / block.argument).read_text()) == []


def test_the_settings_that_are_shown_are_accepted(tmp_path_factory, monkeypatch):
    shown = [block.text for page in PAGES for block in blocks(page) if block.language == "toml"]
    for text in (text for text in shown if "symrepl" in tomllib.loads(text).get("tool", {})):
        monkeypatch.chdir(folder := tmp_path_factory.mktemp("settings"))
        (folder / "pyproject.toml").write_text(text)
        assert load_settings() != type(load_settings())()


def test_each_commands_help_opens_with_an_example():
    for name in commands().keys() - {"eval"}:
        example = commands()[name].help.split("\b")[-1].strip()
        assert example.startswith(f"symrepl {name}")
        assert unknown_words(example) == []
