"""`symrepl eval repair` and `symrepl eval reproduction`."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Option

from symrepl._analyst import UnreachableError
from symrepl._base.errors import SymreplError
from symrepl._base.files import write_whole
from symrepl._base.settings import load_settings
from symrepl._base.stats import LEVEL, Rate
from symrepl._bundle.reader import Bundle
from symrepl._cli.analyst import AnalystOptions
from symrepl._cli.limits import LimitOptions, ask_about_tools, limit_options
from symrepl._cli.options import AsJson, Bundles, Group, Jobs, Ray
from symrepl._cli.output import Errors, counted, emit, err, percent, say, short, table
from symrepl._cli.repair import Reports, failures_in, reports_on, search_progress
from symrepl._evals.repair import PURPOSE, Attempts, Score, attempt, scores
from symrepl._evals.reproduction import Repeats, Reproduction, repeat, reproductions
from symrepl._fork.fork import Forks
from symrepl._fork.limits import Limits
from symrepl._repair.strategies import NEED_A_MODEL, STRATEGIES, Guide, Strategy
from symrepl._runner.pool import Pool
from symrepl._trials.ledger import UNFINISHED, Tried

_MOST_NAMED = 10
_AS_IN_THE_PAPER = 3
T = TypeVar("T")
_Work = Callable[[Callable[[], Forks], Callable[[Tried], None]], Sequence[T]]


@dataclass(frozen=True)
class Study:
    """The options that both commands have."""

    paths: Bundles
    reports: Reports = None
    plot: Annotated[Path | None, Option(metavar="FILE.svg", help="Also draw the rates.")] = None
    so_far: Annotated[bool, Option("--so-far", help="Run nothing: score what the same command has finished.")] = False
    workers: Jobs = 1
    ray: Ray = None
    as_json: AsJson = False

    def __post_init__(self) -> None:
        if self.plot and (self.plot.suffix.lower() != ".svg" or not self.plot.parent.is_dir()):
            raise SymreplError(f"--plot takes a file that ends in .svg, in a folder that exists, not {self.plot}.")


def eval_repair(
    study: Annotated[Study, Group(Study)],
    *,
    strategies: Annotated[
        list[Strategy] | None,
        Option("--strategy", help="Repeatable; the others are tested against the first. By default, all."),
    ] = None,
    most: Annotated[
        int, Option("--attempts", metavar="K", min=1, help="The most for each failure.")
    ] = _AS_IN_THE_PAPER,
    model: AnalystOptions,
    limits: Annotated[Limits, limit_options("for each failure and strategy")],
) -> int:
    """Count the failures that each strategy repairs under one budget."""
    errors = Errors()
    bundles = _one_for_each_task(failures_in(study.paths, errors))
    reports = reports_on(study.reports or [], bundles)
    names = list(dict.fromkeys(strategies or ())) or [name for name in STRATEGIES if model or name not in NEED_A_MODEL]
    guides = [Guide(strategy=name, reports=reports, model=model, purpose=PURPOSE) for name in names]
    if not strategies and model is None:
        say(f"Left out, as they need --model: {', '.join(NEED_A_MODEL)}.", to=err)

    def work(forks: Callable[[], Forks], on_trial: Callable[[Tried], None]) -> list[Attempts]:
        made = (attempt(forks(), guide, most, on_trial, run=not study.so_far) for guide in guides)
        return [each for each in made if each is not None]

    scored = scores(_over(study, limits, bundles, work, errors), names, most)
    title = f"Failures repaired within {counted(most, 'attempt')}"
    _plot(study.plot, title, [(each.strategy, Rate(each.repaired, each.failures)) for each in scored])
    if study.as_json:
        for each in scored:
            emit(each)
    else:
        show_scores(scored)
    return errors.status()


def eval_reproduction(
    study: Annotated[Study, Group(Study)],
    *,
    each: Annotated[
        int, Option("--trials", metavar="K", min=1, help="Runs of each failure, each way.")
    ] = _AS_IN_THE_PAPER,
    limits: LimitOptions,
) -> int:
    """Count how often a failure comes back after a replay to its anchor, and after a rerun."""
    errors = Errors()
    bundles = _one_for_each_task(failures_in(study.paths, errors))
    reports = reports_on(study.reports or [], bundles)

    def work(forks: Callable[[], Forks], on_trial: Callable[[Tried], None]) -> list[Repeats]:
        return repeat(forks(), reports, each, on_trial, run=not study.so_far)

    found = reproductions(_over(study, limits, bundles, work, errors), each)
    rows = [(one.method, Rate(sum(run.reproduced == each for run in one.runs), one.failures)) for one in found]
    _plot(study.plot, f"Failures that came back in all of {counted(each, 'run')}", rows)
    if study.as_json:
        for one in found:
            emit(one)
    else:
        show_reproductions(found)
    return errors.status()


def _one_for_each_task(bundles: Sequence[Bundle]) -> list[Bundle]:
    """Runs of one task are not independent, and would narrow the intervals unduly."""
    first: dict[object, Bundle] = {}
    for bundle in bundles:
        first.setdefault((str(bundle.header.entry), bundle.about.task_id or bundle.header.id), bundle)
    if len(first) < len(bundles):
        say(f"Left out: {counted(len(bundles) - len(first), 'further failure')} of the same tasks.", to=err)
    return list(first.values())


def _over(study: Study, limits: Limits, bundles: Sequence[Bundle], work: _Work[T], errors: Errors) -> list[T]:
    """A failure's trials depend on one another, so it is the failures that run side by side."""
    limits = limits if study.so_far else ask_about_tools(bundles, limits)
    ran = threading.Event()
    with (
        _threads(study.workers, None if study.so_far else study.ray) as (pool, threads),
        search_progress() as show_trial,
    ):

        def one(bundle: Bundle) -> Sequence[T] | SymreplError:
            def on_trial(tried: Tried) -> None:
                ran.set()
                show_trial(replace(tried, phase=f"{bundle.about.task_id or bundle.header.id}, {tried.phase}"))

            try:
                if not study.so_far:
                    Forks(bundle, pool, limits, for_verdict=True).require_failure()
                return work(lambda: Forks(bundle, pool, limits, for_verdict=True), on_trial)
            except UnreachableError:
                raise
            except SymreplError as error:
                return error

        results = map(one, bundles) if study.workers == 1 else threads.map(one, bundles)
        done = [each for result in errors.skip(results) for each in result]
    if not done:
        advice = " Run the same command without --so-far." if study.so_far else ""
        raise SymreplError(f"No failure has been finished, so there is nothing to score.{advice}")
    if not (ran.is_set() or study.so_far):
        kept = short(load_settings().dir / UNFINISHED)
        say(f"All these trials are from an earlier command. To start afresh, delete {kept}.", to=err)
    return done


@contextlib.contextmanager
def _threads(workers: int, ray: str | None) -> Iterator[tuple[Pool, ThreadPoolExecutor]]:
    pool = Pool(workers, ray=ray)
    threads = ThreadPoolExecutor(workers)
    try:
        with pool:
            yield pool, threads
    finally:
        threads.shutdown(cancel_futures=True)


def _plot(file: Path | None, title: str, rows: Sequence[tuple[str, Rate]]) -> None:
    if file is not None:
        from symrepl._base.plots import rates_plot

        write_whole(file, rates_plot(title, rows))


def show_scores(scored: Sequence[Score]) -> None:
    first = scored[0]
    columns = ["strategy", "repaired", "rate (95%)", "first try", "tokens", "per repair", "won / lost", "p (Holm)"]
    table(
        columns,
        (
            [
                each.strategy,
                f"{each.repaired} of {each.failures}",
                percent(each.rate, each.interval),
                str(each.repaired_at_once),
                f"{each.cost.tokens:,}",
                f"{each.tokens_per_repair:,.0f}" if each.tokens_per_repair is not None else "-",
                f"{each.paired.only_second} / {each.paired.only_first}" if each.paired else "",
                f"{each.p_holm:.2g}" if each.p_holm is not None else "",
            ]
            for each in scored
        ),
    )
    say(f"\nRepaired: passed within {counted(first.attempts, 'attempt')}. That may be luck: `symrepl repair` tests it.")
    if len(scored) > 1:
        say(f"Won / lost: against {first.strategy}, on the same failures, with McNemar's exact test.")
    if len(scored) > 1 and all((each.p_holm or 0) > LEVEL for each in scored[1:]):
        say(f"On {counted(first.failures, 'failure')}, none is shown to differ from {first.strategy}.")
    _name_runs(f"Not repaired by {first.strategy}", [run for run in first.runs if run.repaired_at is None])
    if simulated := sum(run.simulated for each in scored for run in each.runs):
        say(f"{counted(simulated, 'repair')} met a made-up answer, and passed a check of the trace.", style="yellow")


def show_reproductions(found: Sequence[Reproduction]) -> None:
    first = found[0]
    table(
        ["method", *(f"rep_{rep.k}" for rep in first.rep), "failed at all", "tokens"],
        (
            [
                each.method,
                *(percent(rep.value, rep.interval) for rep in each.rep),
                f"{each.failed_again:.1%}",
                f"{each.cost.tokens:,}",
            ]
            for each in found
        ),
    )
    say(f"\n{counted(first.failures, 'failure')}. rep_k: all of k runs fail again, with the anchor's kind of symptom.")
    only = f"{first.paired.only_first} only by replay, {first.paired.only_second} only by rerun"
    say(f"In every run: {only}; McNemar's exact p = {first.paired.p:.2g}.")
    say("In brackets: the 95% interval. A replay keeps the tools' recorded results up to the anchor, errors too.")
    if same := sum(run.step == 0 for run in first.runs):
        say(f"For {same} of them the anchor is the first step, so both methods count the same runs.")
    _name_runs("Not reproduced by every replay", [run for run in first.runs if run.reproduced < run.trials])


def _name_runs(title: str, runs: Sequence[Attempts | Repeats]) -> None:
    if runs:
        more = f" and {len(runs) - _MOST_NAMED} more" if len(runs) > _MOST_NAMED else ""
        say(f"{title}: {', '.join(run.task_id or run.id for run in runs[:_MOST_NAMED])}{more}.")
