"""What a fork answers for a call that it holds back, where no recorded answer fits."""

from symrepl._bundle.records import Request

DRY_RUN = "(Dry run:"
"""How each such answer begins. The bundle of a fork knows one by nothing else."""


def dry_run_answer(request: Request) -> str:
    if request.kind == "human":
        return f"{DRY_RUN} nobody is here to answer.)"
    return f"{DRY_RUN} {request.name} was accepted, and not carried out.)"


def dry_run_object(answer: str) -> dict[str, object]:
    """For a caller that expects JSON."""
    return {"dry_run": True, "message": answer}
