"""Google Cloud's credentials: no token's fetching is recorded, a replay fetches none, and a fork only to send."""

import datetime
import functools
import os
from collections.abc import Callable
from typing import Any

from google import auth
from google.auth import _default as lookup
from google.auth import credentials, exceptions

from symrepl.adapter import (
    Adapter,
    HttpRequest,
    Original,
    in_run,
    in_tool,
    muted,
    recalled,
    remember,
    replaying,
    wrap,
)
from symrepl_adapters.http.placeholders import without_placeholders

_TOKEN, _PROJECT = "symrepl-stand-in-token-", "symrepl-stand-in-project"
_PROJECT_READING = "google.auth project"
_by_token: dict[str, tuple[Any, Any]] = {}
"""The credentials behind each stand-in, with the transport that they were to be refreshed through."""


class _Deferred(credentials.Credentials):
    """Default credentials that are looked up only when a token is needed."""

    def __init__(self, load: Callable[[], tuple[Any, str]]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.load = functools.cache(without_placeholders("GOOGLE_")(load))

    def refresh(self, request: Any) -> None:
        found = self.load()[0]
        found.refresh(request)
        self.token, self.expiry, self._quota_project_id = found.token, found.expiry, found.quota_project_id


def _install() -> None:
    wrap(auth, "default", _default)
    wrap(credentials.Credentials, "refresh", _refresh, subclasses=True)


def _meets_gate() -> bool:
    """Whether a request made here is answered from a bundle, or else given to `_with_token` before it is sent."""
    return replaying() and in_run() and not in_tool()


def _default(default: Original, _: object, args: Any, kwargs: Any) -> Any:
    is_offline = _meets_gate()
    with muted(), without_placeholders("GOOGLE_"):
        found, project = (None, _project_on_file()) if is_offline else default(*args, **kwargs)
    if is_offline:
        load = functools.partial(default, *args, **kwargs)
        named = recalled(_PROJECT_READING) or os.environ.get("GOOGLE_CLOUD_PROJECT")
        found, project = _Deferred(load), named or project or _PROJECT
    remember(_PROJECT_READING, project)
    return found, project


def _project_on_file() -> Any:
    """The steps of `default` that come before the metadata server."""
    steps: Any = lookup
    try:
        found = steps._get_explicit_environ_credentials()
        return (found if found[0] else steps._get_gcloud_sdk_credentials())[1]
    except exceptions.GoogleAuthError:
        return None


def _refresh(refresh: Original, owner: Any, args: Any, kwargs: Any) -> Any:
    if not _meets_gate():
        with muted():
            return refresh(*args, **kwargs)
    # It has expired already, so that whoever needs a real one asks again.
    owner.token, owner.expiry = f"{_TOKEN}{id(owner)}", datetime.datetime(2000, 1, 1)
    _by_token[owner.token] = owner, args[0] if args else kwargs.get("request")
    return None


def _with_token(request: HttpRequest) -> HttpRequest:
    token = request.header("authorization").removeprefix("Bearer ")
    if token not in _by_token and _PROJECT not in request.url:
        return request
    headers, url = {name.lower(): value for name, value in request.headers}, request.url
    try:
        if token in _by_token:
            owner, transport = _by_token[token]
            if not owner.valid:
                owner.refresh(transport)
            owner.apply(headers)
        if _PROJECT in url:
            url = url.replace(_PROJECT, auth.default()[1] or _PROJECT)
    except exceptions.GoogleAuthError as error:
        way_out = "Run `gcloud auth application-default login`, and try again."
        raise PermissionError(f"Google says: {str(error).rstrip('.')}. {way_out}") from None
    return request._replace(url=url, headers=list(headers.items()))


ADAPTER = Adapter(
    name="google-auth", distribution="google-auth", tested=("2.63",), install=_install, authorise=_with_token
)
