"""Where an API is served, and how symrepl's own requests get the user's credentials there."""

import importlib
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from symrepl._base.errors import SymreplError
from symrepl._base.http import HttpRequest


class Server(NamedTuple):
    """A place that serves an API, and the key that belongs to it."""

    key_variable: str
    url: str = ""
    """The base URL, unless `url_variable` is set in the environment."""
    url_variable: str = ""
    header: str = "authorization"
    scheme: str = "Bearer "
    other_keys: tuple[str, ...] = ()
    """Further variables from which its SDK takes a key."""
    hosts: str = ""
    """A pattern for a cloud's own hosts, which differ by region."""
    paths: str = ""
    """A pattern that tells its paths from those of the API's other servers."""
    authorise: Callable[[HttpRequest], HttpRequest] | None = None
    """Gives a request the cloud's credentials, where the user has set no key."""

    def base_url(self, environ: Mapping[str, str]) -> str:
        url = (environ.get(self.url_variable) or self.url).rstrip("/")
        return f"http://{url}" if url and "://" not in url else url

    def is_at(self, url: str, environ: Mapping[str, str]) -> bool:
        parts, base = urlsplit(url), self.base_url(environ)
        origin = "://".join(urlsplit(base)[:2])
        in_cloud = self.hosts and parts.scheme == "https" and re.fullmatch(self.hosts, parts.netloc)
        return bool(in_cloud or (base and is_under(url, base if environ.get(self.url_variable) else origin)))

    def with_credentials(self, request: HttpRequest, environ: Mapping[str, str]) -> HttpRequest:
        if key := environ.get(self.key_variable):
            return request._replace(headers=[*request.headers, (self.header, self.scheme + key)])
        return self.authorise(request) if self.authorise else request


def is_under(url: str, base: str) -> bool:
    """A shared gateway tells its customers apart by the path, so the same host is not enough."""
    given, named = urlsplit(url), urlsplit(base)
    is_inside = f"{given.path}/".startswith(f"{named.path.rstrip('/')}/")
    return given[:2] == named[:2] and is_inside and ".." not in unquote(given.path)


def _library(module: str, distribution: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise SymreplError(f"Asking this model needs its cloud's credentials: pip install {distribution}") from None


def _signed_for_aws(request: HttpRequest) -> HttpRequest:
    session = _library("botocore.session", "botocore").Session()
    auth, aws, errors = (_library(f"botocore.{name}", "botocore") for name in ("auth", "awsrequest", "exceptions"))
    in_host = re.search(r"\.([a-z]{2}(?:-[a-z]+)+-\d)\.", urlsplit(request.url).netloc)
    signed = aws.AWSRequest(request.method, request.url, dict(request.headers), request.body)
    try:
        region = in_host[1] if in_host else session.get_config_variable("region") or "us-east-1"
        credentials = session.get_credentials()
        auth.SigV4Auth(credentials and credentials.get_frozen_credentials(), "bedrock", region).add_auth(signed)
    except (errors.BotoCoreError, errors.ClientError) as error:
        raise SymreplError(f"Asking a model on Bedrock needs your AWS credentials: {error}.") from None
    return request._replace(headers=list(signed.headers.items()))


def _with_googles_token(request: HttpRequest) -> HttpRequest:
    auth, headers = _library("google.auth", "google-auth"), dict(request.headers)
    transport = _library("google.auth.transport.requests", "'google-auth[requests]'").Request()
    try:
        credentials, _ = auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
        credentials.before_request(transport, request.method, request.url, headers)
    except auth.exceptions.GoogleAuthError as error:
        raise SymreplError(f"Asking a model on Vertex needs your Google Cloud credentials: {error}") from None
    return request._replace(headers=list(headers.items()))


def bedrock(url_variable: str = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME") -> Server:
    hosts = r"bedrock-runtime(-fips)?\.[a-z]{2}(-[a-z]+)+-\d\.amazonaws\.com"
    return Server("AWS_BEARER_TOKEN_BEDROCK", "", url_variable, hosts=hosts, paths="/model/", authorise=_signed_for_aws)


def vertex(url_variable: str) -> Server:
    hosts = r"([a-z0-9-]+-)?aiplatform(\.[a-z]+\.rep)?\.googleapis\.com"
    return Server("", "", url_variable, hosts=hosts, paths="/projects/", authorise=_with_googles_token)


BEDROCK = (bedrock(), bedrock("AWS_ENDPOINT_URL"))
OLLAMA = (Server("", "http://127.0.0.1:11434", "OLLAMA_HOST"), Server("", "http://localhost:11434"))
