"""What a reviewer reads: each commit's message, and a summary for a pull request with its plot."""

import re
from collections.abc import Sequence

from symrepl._analyst.prompts import Templates
from symrepl._base.files import write_whole
from symrepl._base.stats import MeanRate
from symrepl._patcher.results import Patch, Round

_templates = Templates(__package__)


def commit_message(edit: Round, authors: Sequence[str], titles: Sequence[str], test_command: str) -> str:
    """A command is named by its program: the rest may hold a key or a private path."""
    proposer = " and ".join(dict.fromkeys(map(short_name, authors)))
    earlier = [title for title in dict.fromkeys(titles) if title != edit.title]
    return _templates.render("commit", edit=edit, proposer=proposer, earlier=earlier, tested=bool(test_command)) + "\n"


def short_name(proposer: str) -> str:
    words = [word for word in proposer.split() if not re.match(r"\w+=", word)]
    if words[1:] and re.search(r"\.(py|sh|js)$", words[1]):  # A script says more than its interpreter.
        del words[0]
    return proposer if re.fullmatch(r"verified hints|\w+:\S+", proposer) else "".join(words[:1]).rpartition("/")[2]


def write_summary(patch: Patch) -> None:
    text = _templates.render("summary", patch=patch, rate=rate_text, plain=_plain, fence=_fence)
    write_whole(patch.summary, text + "\n")
    if patch.plot is not None:
        from symrepl._base.plots import rates_plot  # Matplotlib is slow to import.

        write_whole(patch.plot, rates_plot("Tasks passed, by round", _rows(patch)))


def rate_text(rate: float | None, interval: tuple[float, float] | None) -> str:
    return "not scored" if rate is None or interval is None else "{:.0%} ({:.0%} to {:.0%})".format(rate, *interval)


def _rows(patch: Patch) -> list[tuple[str, MeanRate]]:
    deciding, held_out = len(patch.split["deciding"]), patch.held_out
    rows = [("Deciding, at the start", patch.deciding_before, deciding)]
    for each in patch.rounds:
        verdict = "accepted" if each.commit else "rejected"
        rows.append((f"Round {each.round}, {verdict}", each.gate.after if each.gate else None, deciding))
    rows.append(("Held out, at the start", held_out.before, held_out.tasks))
    rows.append(("Held out, at the end", held_out.after, held_out.tasks))
    return [(label, MeanRate(share, tasks)) for label, share, tasks in rows if share is not None]


def _plain(text: str) -> str:
    """One line that Markdown shows as it is."""
    return re.sub(r"([\\`*_\[\]<>|&@#~])", r"\\\1", " ".join(text.split()))


def _fence(diff: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", diff))])
    return f"{fence}diff\n{diff.rstrip()}\n{fence}"
