"""AWS's credentials: no lookup is recorded, a replay makes none, and a fork signs what it sends with the user's own."""

import functools
import itertools
import re
from collections.abc import Callable
from typing import Any

from botocore import auth, awsrequest, credentials, exceptions, utils  # type: ignore[import-untyped]

from symrepl.adapter import Adapter, HttpRequest, Original, in_run, in_tool, muted, replaying, within, wrap
from symrepl_adapters.http.placeholders import without_placeholders

_SIGNATURE = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d+/([^/]+)/([^/]+)/\w+, ?SignedHeaders=([^,]+)")
_SIGNERS_HEADERS = ("authorization", "x-amz-date", "x-amz-security-token")
_numbers = itertools.count()
_by_key: dict[str, Any] = {}
"""The credentials behind each access key that has signed in a replay or fork."""


class _Deferred(credentials.Credentials):  # type: ignore[misc]
    """Credentials that are looked up only for a request that is sent. Any other is signed with a stand-in."""

    method = "deferred"

    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = functools.cache(without_placeholders("AWS_")(load))
        self._stand_in = credentials.Credentials(f"SYMREPLSTANDIN{next(_numbers):06}", "stand-in")
        _by_key[self._stand_in.access_key] = self

    def get_frozen_credentials(self) -> Any:
        # Such a request meets the gate, and so `_sign_again` if it goes on from there.
        if replaying() and in_run() and not in_tool():
            return self._stand_in.get_frozen_credentials()
        with muted():
            if (found := self._load()) is None:
                raise exceptions.NoCredentialsError
            return found.get_frozen_credentials()

    def __getattr__(self, name: str) -> Any:
        if name not in credentials.ReadOnlyCredentials._fields:
            raise AttributeError(name)
        return getattr(self.get_frozen_credentials(), name)


def _install() -> None:
    wrap(credentials.CredentialResolver, "load_credentials", _load)
    wrap(auth.SigV4Auth, "add_auth", _note_signer)
    within(credentials.RefreshableCredentials, "_refresh", lambda *_: muted())
    within(utils.IMDSRegionProvider, "provide", lambda *_: muted())


def _load(load: Original, _: object, args: Any, kwargs: Any) -> Any:
    if replaying():
        return _Deferred(functools.partial(load, *args, **kwargs))
    with muted():
        return load(*args, **kwargs)


def _note_signer(add_auth: Original, signer: Any, args: Any, kwargs: Any) -> Any:
    if replaying() and signer.credentials is not None:
        key = signer.credentials.access_key
        if not isinstance(_by_key.get(key), _Deferred):
            _by_key[key] = signer.credentials
    return add_auth(*args, **kwargs)


def _sign_again(request: HttpRequest) -> HttpRequest:
    if not (found := _SIGNATURE.match(request.header("authorization"))) or found[1] not in _by_key:
        return request
    held, region, service, names = _by_key[found[1]], found[2], found[3], found[4].split(";")
    try:
        frozen = held.get_frozen_credentials() if isinstance(held, credentials.Credentials) else held
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise PermissionError(f"AWS says: {error}. Log in, or set AWS_PROFILE, and try again.") from None
    signer = auth.SigV4Auth(frozen, service, region)
    if service == "s3":
        signer._normalize_url_path = str
    kept = [(name, value) for name, value in request.headers if name.lower() not in _SIGNERS_HEADERS]
    covered = {name: value for name, value in kept if name.lower() in names}
    signer.add_auth(signed := awsrequest.AWSRequest(request.method, request.url, covered, request.body))
    added = [(name, value) for name, value in signed.headers.items() if name.lower() in _SIGNERS_HEADERS]
    return request._replace(headers=[*kept, *added])


ADAPTER = Adapter(name="botocore", distribution="botocore", tested=("1.45",), install=_install, authorise=_sign_again)
