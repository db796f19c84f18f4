"""Recognising credentials: by their look, or by the name of the field, flag or header that holds them."""

import base64
import contextlib
import functools
import itertools
import json
import re
import shlex
import zlib
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple
from urllib.parse import unquote_plus

from symrepl._base.terms import Json
from symrepl._bundle.patterns import LazyPattern, json_spans

SHORT_TEXT = 120
"""What is known of a shorter text is remembered: it is often a name, and comes again."""
STREAM_STARTS = ("data:", "event:")
SESSION_COOKIE = LazyPattern(r"(?i)sess|sid|auth|token|login|jwt|remember|[cx]srf")


class Credential(NamedTuple):
    """A secret's value, with the name that it stood under."""

    name: str
    value: str
    kind: Literal["other", "cookie", "browser cookie"] = "other"


_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt]))"
_WHOLE_KEY = r"(?:[^-]|-(?!----)){16,20000}-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----"
_KEY_CUT_SHORT = r"(?:(?:\s|\\+[nr])+[A-Za-z0-9+/=]{16,})+"
# Each shape has a few letters to look for first, which is many times faster than its pattern.
_SHAPES = {
    ("sk-",): _START + r"(sk-(?=[\w-]*[0-9A-Z]|[\w-]*[a-z]{16})[A-Za-z0-9_-]{16,})",
    ("k_live_", "k_test_", "whsec_"): _START + r"((?:[sr]k_live|[sr]k_test|whsec)_[A-Za-z0-9]{16,})",
    ("ghp_", "gho_", "ghs_", "ghu_", "ghr_", "github_pat_"): _START + r"((?:gh[posur]|github_pat)_\w{20,})",
    ("hf_", "gsk_", "npm_"): _START + r"((?:hf|gsk|npm)_[A-Za-z0-9]{30,})",
    ("glpat-", "ya29.", "tvly-", "pypi-A"): _START + r"((?:glpat-|ya29\.|tvly-|pypi-A)[\w-]{20,}(?:\.[\w-]{2,})*)",
    ("hvs.", "hvb.", "hvr."): _START + r"(hv[sbr]\.[\w-]{20,})",
    ("SG.",): _START + r"(SG\.[\w-]{22}\.[\w-]{43})",
    ("xox",): _START + r"(xox[abeprs]-[A-Za-z0-9-]{10,})",
    ("AKIA", "ASIA"): _START + r"(?<![+/])(A[KS]IA[A-Z0-9]{16})(?![A-Za-z0-9+/])",
    ("AIza",): _START + r"(?<![+/])(AIza[\w-]{35})(?![\w+/])",
    (".eyJ",): _START + r"(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})",
    ("PRIVATE KEY",): rf"(-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:{_WHOLE_KEY}|{_KEY_CUT_SHORT}))",
    ("Bearer ",): r"Bearer ((?=[\w.~+/-]*\d)[\w.~+/-]{16,}=*)",
    ("hook",): r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks|office\.com/webhookb2)/([\w@/-]{16,})",
    ("machine ",): r"\bmachine [\w.-]+(?:\s|\\n)+login [^\s\\]+(?:\s|\\n)+password ([^\s\\\"]+)",
    (":AA",): r"(?<!\d)\d{8,10}:(AA[\w-]{33})",
    ("@",): r"://(?:[^\s/:@\"]*:([^\s/\"]+)|([0-9a-f]{32,}))@",
}
_ARGUMENT = r"""(?:'([^'\n]+)'|"([^"\n]+)"|([^\s'"-][^\s'"]*))"""
_SHORT_FLAGS = {
    "mysql": rf"\bmysql\w* (?:[^\n|;]{{0,200}}? )?-p{_ARGUMENT}",
    "sshpass": rf"\bsshpass -p ?{_ARGUMENT}",
    " login ": rf"\b(?:docker|podman|az|helm registry) login (?:[^\n|;]{{0,200}}? )?-p {_ARGUMENT}",
    "redis-cli": rf"\bredis-cli (?:[^\n|;]{{0,200}}? )?-a {_ARGUMENT}",
    "curl ": r"""\bcurl (?:[^\n|;]{0,200}? )?(?:-u ?|--user )(?:'[^':]*:([^']+)'|"[^":]*:([^"]+)"|[^\s:]*:(\S+))""",
}

_PASSWORD = r"passw(?:or)?d|passphrase|passcode|pwd?|(?<=_)pass|secret"
_KEY = r"(?:api|secret_?access|secret|private)_?key|(?:access|refresh|id|auth|api|session|security|bearer)_?token"
_SURELY = LazyPattern(rf"(?:.*_)?(?:(?:pg)?(?:{_PASSWORD})|{_KEY})")
# Under these names stand ids too, so the value must look random.
_PERHAPS = LazyPattern(
    r"(?!.*(?:page|paging|pagina|next|continu|cursor|sync|resum|idempot|progress|origin_trial|client_(?:request_)?token))"
    r"(?:.*_)?(?:token|credentials?|auth|pass|sessionid|jsessionid|phpsessid"
    r"|(?:access|account|admin|app|auth|encryption|functions|license|master|role|signing|subscription)_?key)"
)
_IN_QUERY = LazyPattern(r"(?:.*_)?(?:signature|sig|hmac)|key|appid")
_NO_SECRET = LazyPattern(
    r"(?i:true|false|yes|no|null|none|nil|undefined|required|optional|missing|invalid|incorrect|expired|unknown|hidden"
    r"|string|str|secretstr|your_\D*|n/a|\[?redacted\]?|x+|\W*)|\$(?:[A-Z_][A-Z0-9_]*|[a-z_]+|\d)"
    r"|\$?[{(<].*[})>]|%\(?\w*\)?s|(?:https?://|[A-Z]:\\).*"
    r"|~?(?:/[a-z.][\w.-]*)+/?|/(?:Users|home|tmp)/.*|0x[0-9a-fA-F]{40}"
    r"|(?:The|An?|Your|This|Must|must|is|Enter|Please|Field|Invalid) \D*|[A-Z][a-z]+ .* [a-z]+\."
)
_SOURCE_CODE = LazyPattern(
    r"[A-Za-z_]*[_.][A-Za-z_.]+[,;)]*|[A-Za-z]+[,)]+|\(?[A-Za-z_][\w.]*[(\[](?:.*[()\],]|'.*)?|[a-z_.]+\([a-z].*"
)
_AFTER_A_FLAG_IN_PROSE = ("to", "is", "or", "and", "for", "with", "if", "option", "flag", "argument")
_WORDS = "pass pw secret key token sig hmac appid sessionid sessid cookie auth credential".split()  # noqa: SIM905
_ENDINGS = r"(?:word|wd|(?<=pw)d|phrase|code|nature|orization|(?<=credential)s)?"
_SEPARATOR = r"""(?:\\*["'])?(?:[ \t]*[:=]|["'], | is |>)"""
_NAME_ENDS = {word: LazyPattern(rf"{word}{_ENDINGS}(?={_SEPARATOR}| \S)") for word in _WORDS}
_VALUE = LazyPattern(
    r"""(?:\\*["'])?(?P<link>[ \t]*[:=][ \t]*|, | is | |>)"""
    r"""(?:b?(?P<quote>\\*["'`])(?P<quoted>(?:\\.|[^\n\\]){1,4096}?)(?P=quote)|(?P<line>[^\n\r]{1,4096}))"""
)
_FROM_VAULTS = ("SecretString", "SecretBinary", "SecureString", "lease_duration")
"""How the answers of AWS's Secrets Manager and Parameter Store, and of HashiCorp's Vault, are known."""
_TELLING_KEYS = ("cookies", "domain", "base64", *_FROM_VAULTS)
"""With one of these, a value's other texts are read in another way."""
_MAX_REMEMBERED = 16_384
_MAX_UNZIPPED = 64 * 2**20
_CUES = (*(cue for cues in _SHAPES for cue in cues), *_SHORT_FLAGS, "httpOnly", *_FROM_VAULTS)


def credentials_in(value: Json, searched: Container[str] = ()) -> Iterator[Credential]:
    """Those that are known by their look have no name. JSON inside a text is read as JSON."""
    waiting = [value]
    for each in waiting:
        if isinstance(each, str):
            if len(each) >= SHORT_TEXT or (len(each) >= 8 and each not in searched):
                yield from _in_text(each)
        elif isinstance(each, list | tuple):
            if len(each) > 1 and set(map(type, each)) == {str}:
                yield from _in_words(each)
            waiting += each
        elif isinstance(each, dict):
            if (content := stored_binary(each)) is None:
                yield from _in_fields(each)
                waiting += [*each.values(), *(name for name in each if len(name) >= 20)]
            else:
                waiting.append((gunzipped(content) or content).decode(errors="surrogateescape"))


def inert_texts(value: Json) -> list[str] | None:
    """All of a value's texts, if a quick look shows that `credentials_in` would find nothing. Most values are so."""
    texts, waiting = [], [value]
    for each in waiting:
        if isinstance(each, str):
            if not (_is_inert_word(each) if len(each) < SHORT_TEXT else _is_inert_text(each)):
                return None
            texts.append(each)
        elif isinstance(each, dict):
            waiting += each
            waiting += each.values()
        elif isinstance(each, list | tuple):
            waiting += each
    return texts


@functools.lru_cache(maxsize=4096)
def _is_inert_word(text: str) -> bool:
    """It holds no credential, and does not make one of its neighbour, as a name or a flag can."""
    if text in _TELLING_KEYS or text.startswith(("-", *STREAM_STARTS)) or _kind_of(text):
        return False
    return not any(credentials_in(text))


def _is_inert_text(text: str) -> bool:
    search = _is_inert_prose if len(text) < _MAX_REMEMBERED else _is_inert_prose.__wrapped__
    return search(text)


@functools.lru_cache(maxsize=128)
def _is_inert_prose(text: str) -> bool:
    """Remembered, since a server's runs share their prompts and their tools' descriptions."""
    return not text.startswith(("-", *STREAM_STARTS)) and not any(_in_text(text))


def _from_vault(fields: dict[str, Json]) -> Iterator[Credential]:
    """A secret under no telling name. One that is a JSON object stays one, and loses its values that look random."""
    held = [fields.get("SecretString"), fields.get("SecretBinary")]
    held += [fields.get("Value")] if fields.get("Type") == "SecureString" else []
    held += [fields.get("data"), fields.get("auth")] if "lease_duration" in fields else []
    for secret in filter(None, held):
        if isinstance(secret, str) and list(json_spans(secret := secret.strip())) != [(0, len(secret))]:
            yield Credential("secret", secret)
            continue
        parts = json.loads(secret) if isinstance(secret, str) else secret
        parts = parts.get("data", parts) if isinstance(parts, dict) else parts
        for name, value in parts.items() if isinstance(parts, dict) else ():
            if isinstance(value, str) and _looks_random(value):
                yield Credential(name, value)


def _in_fields(fields: dict[str, Json]) -> Iterator[Credential]:
    if "Type" in fields or not fields.keys().isdisjoint(_FROM_VAULTS):
        yield from _from_vault(fields)
    if isinstance(name := fields.get("name"), str) and isinstance(held := fields.get("value"), str):
        named = _cookie(name, held) if "domain" in fields else _in_field(name, held)
        yield from (each._replace(kind="browser cookie") if "httpOnly" in fields else each for each in named)
    for name, item in fields.items():
        if not (_kind_of(name) or name == "cookies"):
            continue
        match item.get("value") if isinstance(item, dict) and "$type" in item else item:
            case str(text):
                yield from _in_field(name, text)
            case dict(jar) if name == "cookies":
                yield from (found for each in jar.items() if isinstance(each[1], str) for found in _cookie(*each))
            case [str(), str(password)] if name == "auth":
                yield from _in_field("password", password)
            case list(texts):
                yield from (found for each in texts if isinstance(each, str) for found in _in_listed(name, each))


def _in_listed(name: str, value: str) -> Iterable[Credential]:
    """A parsed query has a list for each name, and so has a form's list of mistakes."""
    return _in_field(name, value) if " " not in value or _kind_of(name) == "cookie" else ()


def _in_words(words: list[str] | tuple[str, ...]) -> Iterator[Credential]:
    """A header as a pair, or a command line."""
    if len(words) == 2 and _kind_of(words[0]) and _is_header(words[0]):
        yield from _in_field(*words)
    if "\0-" not in "\0" + "\0".join(words):
        return
    for flag, word in itertools.pairwise(["", *words]):
        if flag.startswith("--") and "=" not in flag and not word.startswith("-"):
            yield from _in_field(flag, word)
        if word.startswith("--"):
            yield from _in_field(*word.partition("=")[::2])
    yield from _after_short_flags(shlex.join(words))


def _is_header(name: str) -> bool:
    return "-" in name or name.lower() in ("authorization", "cookie")


def _in_text(text: str) -> Iterator[Credential]:
    present = {cue for cue in _CUES if cue in text}
    for cues, pattern in _SHAPES.items() if present else ():
        if not present.isdisjoint(cues):
            yield from (Credential("", found[found.lastindex or 0]) for found in re.finditer(pattern, text))
    if present.isdisjoint((*_SHORT_FLAGS, "httpOnly", *_FROM_VAULTS)) and not any(_names_in(text)):
        return
    position = 0
    for start, end in json_spans(text):
        yield from _in_prose(text[position:start])
        yield from credentials_in(json.loads(text[start:end]))
        position = end
    yield from _in_prose(text[position:])


def _names_in(text: str) -> Iterator[tuple[str, int]]:
    """Each name that may be a credential's, and where it ends."""
    lower = text.encode("ascii", "replace").lower().decode()  # Unlike `str.lower`, it keeps every position.
    for word in [word for word in _WORDS if word in lower]:
        for found in _NAME_ENDS[word].finditer(lower):
            name = re.split(r"[^\w-]|\\[nrt]", text[max(0, found.start() - 60) : found.end()].replace("\\n", " "))[-1]
            if name.startswith("--") or re.compile(_SEPARATOR).match(text, found.end()):
                yield name, found.end()


def _in_prose(text: str) -> Iterator[Credential]:
    yield from _after_short_flags(text)
    for name, end in _names_in(text):
        if not (found := _VALUE.match(text, end)):
            continue
        link, before = found["link"], text[end - len(name) - 1 : end - len(name)]
        if link == ", " and not (found["quote"] and _is_header(name)):
            continue
        if found["quote"]:
            yield from _in_field(name, unescaped(found["quoted"]))
        elif link == "=" and (before in ("?", "&") or text.endswith("&amp;", 0, end - len(name))):
            value = re.split(r"""[&\s"'\\<>#]|[.,;)]+(?:\s|$)""", found["line"])[0]
            for spelling in {value, unquote_plus(value)}:
                is_key = _IN_QUERY.fullmatch(_snake_case(name)) and _looks_random(value)
                yield from [Credential(name, spelling)] if is_key else _in_field(name, spelling)
        else:
            yield from _in_field(name, _bare_value(name, link, found["line"], before))


def _bare_value(name: str, link: str, line: str, before: str) -> str:
    """What of the rest of a line is the value. Empty where it reads as prose or as source code."""
    line = re.split(r"""\\[nr"]|"|'(?![A-Za-z0-9])|</""", line)[0].strip()
    if _snake_case(name).endswith(("cookie", "authorization")):
        return line
    if link == ">":  # An XML element.
        return line if before == "<" else ""
    if link == "=" and (before == ";" or re.match(r"[^;=]+; ?[\w ]+=", line)):  # As ODBC writes a connection.
        return line.partition(";")[0].strip("{}")
    word = re.split(r"\s|[&;](?=\w+=)", line)[0]
    if _SOURCE_CODE.fullmatch(word) or word.lower() == name.lower():
        return ""
    word = word.rstrip(".,;)")
    if link == "=" and before in ("", "\n") and re.fullmatch(r"[a-z]+(?: [a-z]+)+", line) and name.islower():
        return line  # A form's field.
    if link in ("=", " "):
        return "" if link == " " and word in _AFTER_A_FLAG_IN_PROSE else word
    if link != " is " and before in ("", "\n") and not _NO_SECRET.fullmatch(line) and re.search(r"\d|^\S{8,}$", line):
        return word if re.search(r"\d", word) else line  # A line of a settings file.
    return word if re.search(r"\d|\w[!@#$%^*]\w", word) and len(word) >= 6 else ""


def _after_short_flags(text: str) -> Iterator[Credential]:
    for cue, pattern in _SHORT_FLAGS.items():
        if cue in text:
            for found in re.finditer(pattern, text.replace("', '", " ")):  # As `subprocess` quotes a command.
                if not _NO_SECRET.fullmatch(value := found[found.lastindex or 0]):
                    yield Credential("-p", value)


def _in_field(name: str, value: str) -> Iterator[Credential]:
    if (kind := _kind_of(name)) is None or _NO_SECRET.fullmatch(value):
        return
    if kind == "cookie":
        pairs = re.findall(r"(?m)^[^;\n]+", value) if "set" in name.lower() else value.split(";")
        for cookie, _, held in (pair.partition("=") for pair in pairs):
            yield from _cookie(cookie.strip(), held.strip(' "'))
    elif kind == "authorization":
        if found := re.match(r"(?i)(?:basic|bearer|token|bot|api-?key) +([^\s,]{8,})", value):
            yield from _in_field("password", found[1])
        elif " " not in value and _looks_random(value):
            yield Credential(name, value)
        yield from (Credential(name, each) for each in re.findall(r"Signature=\"?([\w%+/=]{16,})", value))
    elif kind == "surely" or _looks_random(value):
        yield Credential(name, value.removeprefix("Bearer "))


def _cookie(name: str, value: str) -> Iterator[Credential]:
    """A short value under another name than a session's is a preference, such as a language."""
    is_opaque = len(value) >= 12 and re.search("[A-Za-z]", value) and not _NO_SECRET.fullmatch(value)
    if is_opaque or (SESSION_COOKIE.search(name) and len(value) >= 6 and value != "deleted"):
        yield Credential(name, value, "cookie")


@functools.lru_cache(maxsize=4096)
def _kind_of(name: str) -> str | None:
    """Each response has ids and dates that were never seen, and few of them hold one of the words."""
    return None if name.isascii() and not any(map(name.lower().__contains__, _WORDS)) else _kind_by_rule(name)


def _kind_by_rule(name: str) -> str | None:
    words = _snake_case(name) if len(name) <= 80 and " " not in name else ""
    if found := re.fullmatch(r"(?:set_|proxy_|http_|x_)?(cookie|authorization)", words):
        return found[1]
    if _SURELY.fullmatch(words):
        return "surely"
    # A field named `signature` alone is a model's, which its provider checks.
    return "perhaps" if _PERHAPS.fullmatch(words) or re.search(r"(?i)\w-signature(?:-\d+)?$", name) else None


def is_credential(name: str) -> bool:
    """Whether a field of this name holds a secret, whatever its value looks like."""
    return _kind_of(name) == "surely"


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-.]", "_", name).lower().strip("_")


def _looks_random(value: str) -> bool:
    if re.search(r"\d", value) and re.search("[A-Za-z]", value):
        return len(value) >= 13
    return len(value) >= 16 and value.isascii() and not re.fullmatch(r"[A-Z]?[a-z]+|[A-Za-z]* [\w ]*|<.*>", value)


def unescaped(text: str) -> str:
    """What stands between the quotes of a JSON string, as it reads."""
    with contextlib.suppress(ValueError):
        return str(json.loads(f'"{text}"')) if "\\" in text else text
    return text


def stored_binary(value: Mapping[str, Json]) -> bytes | None:
    if value.get("$type") == "base64" and len(value) == 2:
        with contextlib.suppress(KeyError, TypeError, ValueError):  # Another tool's data may only look like ours.
            return base64.b64decode(value["value"], validate=True)
    return None


def gunzipped(content: bytes) -> bytes | None:
    """None for anything but one gzip stream of up to 64 MiB."""
    with contextlib.suppress(zlib.error):
        inner = (stream := zlib.decompressobj(31)).decompress(content, _MAX_UNZIPPED)
        return inner if stream.eof and not stream.unused_data else None
    return None
