"""Keys that are known by their look."""

import re
from collections.abc import Iterator

_WORD_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt]))"
_WHOLE_KEY = r"(?:[^-]|-(?!----)){16,20000}-----END [A-Z ]*PRIVATE KEY-----"
_KEY_CUT_SHORT = r"(?:(?:\s|\\+[nr])+[A-Za-z0-9+/=]{16,})+"
# Each shape has a few letters to look for first, which is many times faster than its pattern.
_SHAPES = {
    ("sk-",): _WORD_START + r"(sk-(?=[\w-]*[0-9A-Z]|[\w-]*[a-z]{16})[A-Za-z0-9_-]{16,})",
    ("k_live_", "k_test_"): _WORD_START + r"([sr]k_(?:live|test)_[A-Za-z0-9]{16,})",
    ("ghp_", "gho_", "ghs_", "ghu_", "github_pat_"): _WORD_START + r"((?:gh[posu]|github_pat)_\w{20,})",
    ("hf_", "gsk_"): _WORD_START + r"((?:hf|gsk)_[A-Za-z0-9]{30,})",
    ("xox",): _WORD_START + r"(xox[abprs]-[A-Za-z0-9-]{10,})",
    ("AKIA", "ASIA"): _WORD_START + r"(?<![+/])(A[KS]IA[A-Z0-9]{16})(?![A-Za-z0-9+/])",
    ("AIza",): _WORD_START + r"(?<![+/])(AIza[\w-]{35})(?![\w+/])",
    (".eyJ",): _WORD_START + r"(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})",
    ("PRIVATE KEY",): rf"(-----BEGIN [A-Z ]*PRIVATE KEY-----(?:{_WHOLE_KEY}|{_KEY_CUT_SHORT}))",
    ("Bearer ",): r"Bearer ((?=[\w.~+/-]*\d)[\w.~+/-]{16,}=*)",
    ("@",): r"://[^\s/:@\"]*:([^\s/@\"]+)@",
}
CUES = tuple(cue for cues in _SHAPES for cue in cues)


def shaped(text: str) -> Iterator[str]:
    for cues, pattern in _SHAPES.items():
        for cue in cues:
            if cue in text:
                yield from re.findall(pattern, text)
                break
