"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

AsJson = Annotated[bool, Option("--json", help="Print only JSON, one object a line.")]
OneBundle = Annotated[
    Path, Argument(metavar="BUNDLE", help="A bundle, or the end of its run's id.", show_default=False)
]
Bundles = Annotated[
    list[Path],
    Argument(metavar="BUNDLE", help="Bundles, folders of them, or the ends of runs' ids.", show_default=False),
]
Allow = Annotated[
    list[str] | None,
    Option("--allow", metavar="NAME", help="Let a held-back tool run this once. Repeatable; takes patterns."),
]
Check = Annotated[
    str | None,
    Option("--check", metavar="MODULE:FUNCTION", help="Judge runs with this, not the program's own check."),
]
MaxCalls = Annotated[int, Option("--max-calls", help="The most live model calls for each bundle.")]
MaxTokens = Annotated[int, Option("--max-tokens", help="The most tokens for each bundle.")]
Timeout = Annotated[float, Option("--timeout", help="The most seconds for each run of the program.")]
Jobs = Annotated[int, Option("--jobs", help="How many runs of the program go on at once.")]
ModelName = Annotated[
    str | None,
    Option(metavar="PROVIDER:NAME", help="anthropic:NAME or openai:NAME; else SYMREPL_MODEL."),
]
ContextWindow = Annotated[int, Option(metavar="TOKENS", help="What the model can read at once.")]
Ray = Annotated[
    str | None,
    Option("--ray", metavar="ADDRESS", help="Spread the work over this Ray cluster; `local` starts one here."),
]
EntryName = Annotated[
    str | None, Option("--entry", metavar="MODULE:FUNCTION", help="Run this in place of the recorded function.")
]
WholeConversation = Annotated[
    bool, Option("--conversation", help="Take all turns as one run. Name one of its bundles, or the conversation's id.")
]
RecordedCode = Annotated[
    bool, Option("--recorded-code", help="Run the code of the bundle's commit, in a scratch checkout.")
]
