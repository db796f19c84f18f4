"""Recording and replaying as whole processes, beside the bare SDK and vcrpy. `all.py` runs these."""

import shutil
from pathlib import Path

import zstandard
from instant_server import answer_to, prose
from side_by_side import BUNDLES, Plan, Row, Times, compared, in_turn, python, timed

TURNS = 150
_SINGLES = 5
_PYDANTIC = "import pydantic\nclass Order(pydantic.BaseModel):\n    id: int"


def write_questions(conversations: int, turns: int) -> list[str]:
    asked = [[prose(f"{number} {turn}", 30) for turn in range(turns)] for number in range(conversations)]
    Path("questions.txt").write_text("\n\n".join(map("\n".join, asked)))
    return [question for questions in asked for question in questions]


def _bundle() -> Path:
    (bundle,) = BUNDLES.iterdir()
    return bundle


def conversation(plan: Plan) -> list[Row]:
    """The SDK's own cost grows with the square of the turns, so ten times is ten conversations in one run."""
    questions = write_questions(plan.scale, TURNS)
    text = "\n".join([*questions, *map(answer_to, questions)])
    bare, recorded, replayed = in_turn(
        5 * plan.rounds if plan.scale == 1 else plan.rounds,  # A short process varies by more than recording costs.
        lambda: timed("conversation.py", recorder="none"),
        lambda: timed("conversation.py"),
        lambda: timed("-m", "symrepl", "replay", _bundle()),
    )
    turns, size, unique = f"{len(questions):,} turns", _bundle().stat().st_size, len(zstandard.compress(text.encode()))
    rows = [
        compared(f"record {turns}", recorded, "the bare SDK", bare, at_most=1.05 if plan.scale == 1 else 1.1),
        compared(f"replay {turns}", replayed, "the bare SDK", bare, at_most=0.7),
        Row(f"the bundle of {turns}", f"{size:,} bytes", f"its text, compressed: {unique:,}", size / unique, 1.3),
    ]
    if plan.vcrpy and plan.scale == 1:
        taping, playing = (Times([timed("conversation.py", recorder="vcrpy")]) for _ in range(2))
        cassette = Path("cassette.yaml").stat().st_size
        rows += [
            compared(f"vcrpy records {turns}", taping, "symrepl", recorded),
            compared(f"vcrpy replays {turns}", playing, "symrepl", replayed)._replace(at_least=30),
            Row("vcrpy's cassette", f"{cassette:,} bytes", f"the bundle: {size:,}", cassette / size, at_least=100),
        ]
    return rows


def imports(plan: Plan) -> list[Row]:
    if plan.scale > 1:
        return []
    pydantic, package, decorator, usage = in_turn(
        2 * plan.rounds - 1,
        lambda: timed("-c", _PYDANTIC),
        lambda: timed("-c", "import symrepl"),
        lambda: timed("-c", "import symrepl; symrepl.record(print)"),
        lambda: timed("-m", "symrepl", "--help"),
    )
    beside = "pydantic and one model"
    return [
        compared("`import symrepl`", package, beside, pydantic, at_most=1.5),
        compared("that, and the first `@record`", decorator, beside, pydantic),
        compared("`symrepl --help`", usage, beside, pydantic, at_most=3),
    ]


def batch(plan: Plan) -> list[Row]:
    """Single commands do not depend on one another, so a few are timed and multiplied."""
    count = 100 * plan.scale
    write_questions(1, 3)
    shutil.rmtree(BUNDLES, ignore_errors=True)
    python("-c", f"import conversation\nfor _ in range({count}): conversation.converse()")
    folder = BUNDLES.rename(f"batch-{count}")
    some = sorted(folder.iterdir())[:_SINGLES]
    singly, together = in_turn(
        plan.rounds,
        lambda: sum(timed("-m", "symrepl", "replay", bundle) for bundle in some) * count / len(some),
        lambda: timed("-m", "symrepl", "replay", folder),
    )
    return [compared(f"replay {count:,} bundles singly", singly, "in one command", together)._replace(at_least=10)]
