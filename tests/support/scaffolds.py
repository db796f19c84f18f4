"""A small agent in a git repository, with tasks, for `patch` to mend."""

import json
import shlex
import subprocess
import sys
import textwrap
from dataclasses import replace

from support.programs import plain
from symrepl._fork.limits import Limits
from symrepl._patcher.results import Options

NAMES = "kettle toaster blender lamp pillow blanket teapot mirror clock heater".split()  # noqa: SIM905
PRICES = {name.title(): 13 + 6 * number for number, name in enumerate(NAMES)}
# A name in lower case is not found, which fails all tasks but one.
TASKS = [
    {"id": name, "input": f"What is the price of the {name if number else name.title()}", "expected": str(price)}
    for number, (name, price) in enumerate(zip(NAMES, PRICES.values(), strict=True))
]
AGENT = plain(
    'return tidy(price_of(ask(f"{PROMPT} {question}")))',
    setup=f"""
    from wording import tidy

    PROMPT = "Name the product that this customer asks about."
    PRICES = {PRICES}
    REFUSALS = ("no such", "secret-of-the-check")

    @symrepl.tool(effect="read")
    def price_of(name):
        return f"It costs {{PRICES[name]}}." if name in PRICES else "Error: no such product."

    def is_right(result, question, expected):
        return tidy(expected) in result and not any(refusal in result for refusal in REFUSALS)
    """,
    record="check=is_right",
    parameters="question",
    arguments="sys.argv[1]",
)
UNCHECKED = AGENT.replace("check=is_right", "")
FIX = ("app.py", "def price_of(name):\n", "def price_of(name):\n    name = name.title()\n")


def options_for(repo, **changes):
    given = Options(
        repo=repo, target="app:main", tasks=repo / "tasks.jsonl", limits=Limits(match="contains"), trials=1, repairs=0
    )
    return replace(given, **changes)


def last_word(request):
    return request.last.split()[-1]


def git(folder, *arguments):
    identity = ["-c", "user.name=Someone", "-c", "user.email=someone@example.com"]
    return subprocess.run(["git", *identity, *arguments], cwd=folder, capture_output=True, text=True, check=True).stdout


def scaffold(top, files=None, inside="", tasks=TASKS):
    """Commit the agent and these files in `top / inside`, and return that folder."""
    lines = "".join(json.dumps(task) + "\n" for task in tasks)
    own = {"app.py": AGENT, "wording.py": "def tidy(text):\n    return text.strip()\n", "tasks.jsonl": lines}
    for name, text in (own | (files or {})).items():
        (top / inside / name).parent.mkdir(parents=True, exist_ok=True)
        (top / inside / name).write_text(textwrap.dedent(text))
    git(top, "init", "-q", "-b", "main")
    git(top, "add", "-A")
    git(top, "commit", "-q", "-m", "Start")
    return top / inside


_PROPOSER = """
import pathlib, sys
here = pathlib.Path(__file__).parent
number, brief = len(list(here.glob("brief-*"))), sys.stdin.read()
if number == len(ROUNDS):
    sys.exit()
(here / f"brief-{number}").write_text(brief)
for name, old, new in ROUNDS[number]:
    text = pathlib.Path(name).read_text()
    assert old in text
    pathlib.Path(name).write_text(text.replace(old, new))
print(f"Title: Edit {number + 1}")
"""


def proposer(folder, *rounds):
    """A command that makes the next replacements at each call, (file, old, new), and keeps its briefs in `folder`."""
    (folder / "propose.py").write_text(f"ROUNDS = {rounds!r}{_PROPOSER}")
    return shlex.join([sys.executable, "-S", str(folder / "propose.py")])
