"""From paths to a report."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from symrepl._analyst import Listener, Model
from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS
from symrepl._base.errors import SymreplError
from symrepl._engine.plan import Cost
from symrepl._insights import comparison
from symrepl._insights.analyst import Brief
from symrepl._insights.consulting import with_analyst
from symrepl._insights.corpus import Corpus
from symrepl._insights.counting import counted
from symrepl._insights.design import design_of
from symrepl._insights.matching import Matcher
from symrepl._insights.predicates import read_predicate
from symrepl._insights.report import Insights
from symrepl._insights.store import Reading
from symrepl._insights.survey import survey
from symrepl._insights.verification import Forking, verified
from symrepl._store.runs import RunName, path_of

_QUIET = Listener()
_REPORT = TypeAdapter(Insights)


def insights(
    paths: Iterable[RunName],
    *,
    model: Model | None = None,
    question: str | None = None,
    budget: Cost = Cost(calls=MAX_CALLS, tokens=MAX_TOKENS),
    count: str | None = None,
    compare: tuple[str, str] | None = None,
    verify: Forking | None = None,
    jobs: int = 1,
    ray: str | None = None,
    on_error: Callable[[SymreplError], object] | None = None,
    on_read: Callable[[int], None] = lambda runs: None,
    listener: Listener = _QUIET,
) -> Insights:
    """Find what goes with failure in these bundles, other traces and folders.

    With `count`, only that predicate is tested. A bad file or record raises, unless `on_error` takes its error.
    """
    if question and count:
        raise SymreplError("Give --question or --count, not both: --count tests one predicate, and asks no model.")
    if question and model is None:
        raise SymreplError(
            "--question needs a model: give --model anthropic:NAME or openai:NAME, or set SYMREPL_MODEL. "
            "With no question, the search needs none."
        )
    predicate = None if count is None else read_predicate(count)
    files = [*map(path_of, paths), *(Path(version) for version in compare or () if Path(version).exists())]
    apart = [Path(version) for version in (compare or ())[1:] if Path(version).exists()]
    corpus = Corpus(files, Reading(jobs=jobs, ray=ray, on_error=on_error, on_read=on_read), apart)
    matcher, design = Matcher(corpus), design_of(corpus)
    changes = comparison.compare(compare, matcher, design) if compare else None
    if predicate:
        earlier = corpus.kept("survey", _REPORT)
        report = counted(predicate, matcher, design, earlier.findings if earlier else ())
    else:
        report = corpus.cached("survey", _REPORT, lambda: survey(matcher, design))
    if model and not predicate and report.basis != "none":
        known = tuple(finding.title for finding in report.findings if finding.verdict == "confirmed")
        sources = tuple(str(file.resolve()) for file in files)
        brief = Brief(paths=sources, question=question, known=known, model=model, budget=budget)
        report = with_analyst(report, brief, listener, matcher, design)
    report = replace(report, question=question, comparison=changes)
    return verified(report, corpus, verify) if verify else report
