"""Writing runs out for other tools."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from symrepl._base.errors import SymreplError
from symrepl._cli.options import AsJson, EntryName, RecordedCode, WholeConversation

commands = Typer()


class Format(StrEnum):
    otlp = "otlp"
    atif = "atif"
    chat = "chat"
    csv = "csv"
    parquet = "parquet"
    pairs = "pairs"


@commands.command()
def export(
    paths: Annotated[list[Path], Argument(metavar="PATH", help="Bundles, other traces, folders or runs' ids.")],
    form: Annotated[
        Format | None, Option("--format", help="pairs: failed and repaired turns. A table goes by --out's suffix.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default, JSON Lines go to stdout.")] = None,
    endpoint: Annotated[str | None, Option(metavar="URL", help="Send the runs to this OTLP/HTTP collector.")] = None,
    scrub: Annotated[bool, Option("--scrub", help="Copy bundles with stand-ins for personal data.")] = False,
    pattern: Annotated[list[str] | None, Option(metavar="REGEX", help="Scrub this too. Repeatable.")] = None,
    keep: Annotated[list[str] | None, Option(metavar="VALUE", help="Leave this value in the copy. Repeatable.")] = None,
    no_cookies: Annotated[bool, Option("--no-cookies", help="Leave cookies out of the copy.")] = False,
    no_screenshots: Annotated[bool, Option("--no-screenshots", help="Blank every image in the copy.")] = False,
    conversation: WholeConversation = False,
    entry: EntryName = None,
    recorded_code: RecordedCode = False,
    as_json: AsJson = False,
) -> None:
    """Write runs for other tools, for training, or scrubbed for sharing."""
    if not scrub:
        from symrepl._cli.export import export

        if pattern or keep or no_cookies or no_screenshots or conversation or entry or recorded_code:
            raise SymreplError("Only --format, --out and --endpoint go without --scrub. Add --scrub.")
        raise Exit(export(paths, form and form.value, out, endpoint, as_json))
    from symrepl._cli.scrub import scrub as write_copies
    from symrepl._export.scrub import Rules
    from symrepl._fork.code import Code

    if form or endpoint:
        raise SymreplError("--scrub writes bundles. Scrub first, then export the copies with --format or --endpoint.")
    rules = Rules(
        patterns=tuple(pattern or ()), keep=tuple(keep or ()), cookies=not no_cookies, screenshots=not no_screenshots
    )
    raise Exit(write_copies(paths, conversation, out, rules, Code(entry=entry, recorded=recorded_code), as_json))
