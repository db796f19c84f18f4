"""A program in git with recorded runs, and a model whose mistakes follow from the prompt and from its name."""

import re

from support.programs import plain
from support.scaffolds import git

HARD = [0, 1, 2, 3]
DESK = plain(
    """
    symrepl.current_run().describe(task_id=str(order))
    ask(f"Greet the owner of order {order}.")
    return ask(Path("prompt.txt").read_text() + f" Where is order {order}?")
    """,
    record='check=lambda result, order: (result == "Porto", f"it said {result}")',
    parameters="order",
    arguments="[main(order) for order in range(int(sys.argv[1]) - 1)] * 0 or int(sys.argv[1]) - 1",
)


def desk_model(request):
    order = int(re.search(r"order (\d+)", request.last)[1])
    if order in (5, 6, 7) and ("hasty" in request.last or request.body["model"] == "tiny"):
        return "<b>@nobody</b>"
    return "Oslo" if order in HARD and "careful" not in request.last else "Porto"


def record_desk(project, runs):
    project.server.script = desk_model
    project.write("Be brief.", "prompt.txt")
    project.write(DESK)
    git(project.folder, "init", "-q")
    git(project.folder, "add", "-A")
    git(project.folder, "commit", "-qm", "Start")
    assert project.run(str(runs)).returncode == 0
