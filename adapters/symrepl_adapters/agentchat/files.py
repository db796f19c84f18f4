"""FileSurfer: each move is a step that keeps the viewer's state, so neither a replay nor a fork reads a file again."""

import functools
import itertools
import os
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from autogen_ext.agents.file_surfer import _file_surfer
from autogen_ext.agents.file_surfer._markdown_file_browser import MarkdownFileBrowser

from symrepl.adapter import Action, Answer, Original, freeze, in_run, muted, perform, wrap

# The viewer's methods, each with the tool and the parameter that the model knows it by.
_MOVES = {
    "open_path": ("open_path", "path"),
    "page_up": ("page_up", ""),
    "page_down": ("page_down", ""),
    "find_on_page": ("find_on_page_ctrl_f", "search_string"),
    "find_next": ("find_next", ""),
}
_POSITION = ("page_title", "viewport_current_page", "_find_on_page_query", "_find_on_page_last_result")


def _state(viewer: Any, opened: bool) -> dict[str, Any]:
    state = {"position": {name: getattr(viewer, name) for name in _POSITION}}
    if opened:
        return state | {"path": viewer.path} | _document(viewer)
    # A folder's listing is one page, and may have been read before the run began.
    return state | _document(viewer) if len(viewer.viewport_pages) == 1 else state


def _document(viewer: Any) -> dict[str, Any]:
    return {"content": viewer.page_content, "paged": len(viewer.viewport_pages) > 1}


def _put_back(viewer: Any, state: dict[str, Any]) -> None:
    if "path" in state:
        viewer.history.append((state["path"], 0.0))
    if "content" in state:
        viewer._set_page_content(state["content"], split_pages=state["paged"])
    for name in _POSITION:
        setattr(viewer, name, state["position"][name])
    viewer.viewport_current_page = min(viewer.viewport_current_page, len(viewer.viewport_pages) - 1)


def _pretend_to_open(viewer: Any, path: str, text: str) -> None:
    here = Path(viewer.path)
    viewer.history.append((os.path.realpath((here.parent if here.is_file() else here) / Path(path).expanduser()), 0.0))
    viewer.page_title, viewer.viewport_current_page = None, 0
    viewer._set_page_content(text)


def _replace_page(viewer: Any, text: str) -> None:
    pages = [viewer.page_content[start:end] for start, end in viewer.viewport_pages]
    pages[viewer.viewport_current_page] = text
    ends = list(itertools.accumulate(map(len, pages)))
    viewer._page_content, viewer.viewport_pages = "".join(pages), list(itertools.pairwise([0, *ends]))


def _move(tool: str, parameter: str, original: Original, viewer: Any, args: Any, kwargs: Any) -> Any:
    if not in_run():
        return original(*args, **kwargs)
    arguments = {parameter: next(iter((*args, *kwargs.values())))} if parameter else {}
    opens = tool == "open_path"

    def run() -> Any:
        with muted():  # One move may make another.
            return original(*args, **kwargs)

    def save(returned: str | None) -> Answer:
        return Answer(viewer.viewport, detail=_state(viewer, opens) | {"returns_page": returned is not None})

    def restore(answer: Answer) -> str | None:
        if answer.detail is not None:
            _put_back(viewer, answer.detail)
            return viewer.viewport if answer.detail["returns_page"] else None
        if opens:
            _pretend_to_open(viewer, arguments[parameter], answer.output)
        else:
            run()
            _replace_page(viewer, answer.output)
        return str(viewer.viewport)

    return perform(Action("tool", tool, arguments, effect="read", save=save, restore=restore), run)


def _first_listing(viewer: Any, /, *_: Any, **__: Any) -> Action[None]:
    """A new viewer lists its folder, with sizes and dates."""
    return Action(
        "internal",
        "list FileSurfer's folder",
        None,
        save=lambda _: Answer(None, detail=_state(viewer, opened=True)),
        restore=lambda answer: _put_back(viewer, answer.detail),
    )


def _format_exc() -> str:
    """FileSurfer answers with the traceback of any failure, whose paths and lines a replay could not make again."""
    text = traceback.format_exc()
    return perform(Action("internal", "FileSurfer's traceback", type(sys.exception()).__name__), lambda: text)


def install() -> None:
    for method, (tool, parameter) in _MOVES.items():
        wrap(MarkdownFileBrowser, method, functools.partial(_move, tool, parameter))
    freeze(MarkdownFileBrowser, "set_path", _first_listing)
    vars(_file_surfer)["traceback"] = SimpleNamespace(format_exc=_format_exc)
