"""The options that choose an analyst."""

from typing import Annotated

from typer import Option

from symrepl._analyst import Model
from symrepl._base.defaults import CONTEXT_WINDOW
from symrepl._cli.options import Group

ModelName = Annotated[
    str | None,
    Option(
        "--model",
        metavar="MODEL",
        help="same (the run's own), anthropic:NAME, openai:NAME or 'command:CMD'.",
    ),
]
ContextWindow = Annotated[int, Option(metavar="TOKENS", help="What the model can read at once.")]


def _chosen(model: ModelName = None, context_window: ContextWindow = CONTEXT_WINDOW) -> Model | None:
    return Model.chosen(model, context_window)


AnalystOptions = Annotated[Model | None, Group(_chosen)]
