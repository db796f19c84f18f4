"""A model step's request as a user changes it."""

import copy
import json
from collections.abc import Callable, Mapping

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._trace import Json

Body = dict[str, Json]
Edit = Mapping[str, Json] | Callable[[Body], Body]
"""Fields that take the place of the request's own, where None removes one; or a function from request to request."""


def request_at(bundle: Bundle, step: int) -> Body:
    request = bundle.steps[step].request
    if request.kind != "model":
        raise SymreplError(
            f"That step is a {request.kind} step, and only a model's request can be edited. Edit the model step that "
            "called for it, or give its answer with --output."
        )
    return dict(request.body)


def changes_to(request: Body, edit: Edit) -> str:
    """The fields that differ, as JSON."""
    wanted = edit(copy.deepcopy(request)) if callable(edit) else edit
    if not isinstance(wanted, Mapping):
        raise SymreplError('An edit must give a JSON object with the request\'s fields, such as {"temperature": 0}.')
    if callable(edit):
        wanted = {**dict.fromkeys(request), **wanted}
    changes = {name: value for name, value in wanted.items() if value != request.get(name)}
    if not changes:
        raise SymreplError("The edit changes nothing. To resample the step, leave --edit out.")
    if "stream" in changes:
        raise SymreplError("An edit cannot change `stream`: the program would not be able to read the answer.")
    try:
        return json.dumps(changes, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise SymreplError(f"The edited request is not JSON: {error}.") from None
