"""tau-bench's results. `info` holds the expected actions and the simulated user's script, and stays out."""

from symrepl._formats.chat import first_request, read_steps
from symrepl._formats.conversation import final_answer
from symrepl._formats.values import Fields, digest, outcome_in, word
from symrepl._providers.loose import mapping
from symrepl._trace import Trace, as_text


def recognises(record: Fields) -> bool:
    return "traj" in record


def read(record: Fields, source: str) -> Trace:
    steps = read_steps(record, "traj")
    task, trial = word(record.get("task_id")), word(record.get("trial")) or "0"
    return Trace(
        # Every domain and every model's results count tasks and trials from 0.
        id=f"task{task}-trial{trial}-{digest([step.output for step in steps])}",
        source=source,
        steps=steps,
        format="tau-bench",
        task=first_request(steps),
        outcome=outcome_in(record, "reward"),
        result=final_answer(steps),
        error=as_text(mapping(record.get("info")).get("error")) or None,
        task_id=task or None,
    )
