"""`fork --edit`: a request changed in the user's editor, or by a file."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._fork.request_edits import Body, Edit
from symrepl._trace import Json


def edit_from(file: Path | None) -> Edit:
    if file is None:
        return _in_editor
    fields: Edit = _read(file)
    return fields


def _in_editor(request: Body) -> Body:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("vi" if sys.stdin.isatty() else "")
    if not editor:
        raise SymreplError("--edit needs an editor. Set EDITOR, or name a JSON file with the changes: --edit FILE.")
    handle, name = tempfile.mkstemp(prefix="symrepl-request-", suffix=".json")
    with os.fdopen(handle, "w", encoding="utf-8", errors="backslashreplace") as file:
        print(json.dumps(request, indent=2, ensure_ascii=False), file=file)
    # Through the shell, as git runs it: the variable may hold options. Its output must stay out of the JSON.
    quoted = subprocess.list2cmdline([name]) if sys.platform == "win32" else shlex.quote(name)
    if status := subprocess.call(f"{editor} {quoted}", shell=True, stdout=None if sys.stdout.isatty() else 2):
        raise SymreplError(f"The editor, {editor}, ended with status {status}. To go on from its file: --edit {name}")
    edited: Body = _read(Path(name))  # A file with a mistake is kept, so that no work is lost.
    Path(name).unlink()
    return edited


def _read(file: Path) -> Json:
    try:
        return json.loads(file.read_bytes())
    except OSError as error:
        raise SymreplError(f"Cannot read {file}: {error.strerror}. --edit takes a JSON file of changes.") from None
    except (ValueError, RecursionError) as error:
        raise SymreplError(f"{file} is not valid JSON: {error}. Mend it, and give it with --edit {file}.") from None
