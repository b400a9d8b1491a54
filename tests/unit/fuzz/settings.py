"""Options with values that are right, nearly right, or made to hurt."""

from hypothesis import strategies as st

from petcd.config import kinds, names
from petcd.config.options import GATES

_URLS = ["http://127.0.0.1:1", "HTTP://[::1]:65535", "https://a.b:2,http://0.0.0.0:3", "unix://s"]
_RIGHT = {
    "bool": ["true", "F", "1"],
    "duration": ["0", "1.5h", "1m3s", ".1us", "2562047h"],
    "URLs": _URLS,
    "name=URL,...": [f"default={url}" for url in _URLS[:2]],
    "list": ["a", "a, b", "stdout", "TLS_AES_128_GCM_SHA256", *(f"{it}=true" for it in GATES)],
    "path": ["a", "/a b", "../é"],
    "string": ["a", "no", "007", "5h", "1000", "a: b", "#", "{}", '{"maxsize": 1}'],
}
_NUMBERS = ["0", "1", "500", "0x10", "010", "1_000", "4294967295", "9223372036854775807"]
#: The byte 0xFF, as Python decodes it in a flag or a variable.
NOT_UTF8 = "\udcff"
_HOSTILE = [
    *("", " ", ",", "=", "-1", "1e3", "~", "null", "'", '"a"', "a\nb: c", "\0", NOT_UTF8, "\x85"),
    *("\N{SUPERSCRIPT TWO}", "\N{ARABIC-INDIC DIGIT ONE}", "\N{GRINNING FACE}", "{{ a }}"),
    *("http://", "http://[:1", "http://a:99999", "9" * 5000, "9" * 5000 + "s", "[" * 5000),
]

HOSTILE = st.sampled_from(_HOSTILE) | st.text(max_size=4)


def _right(kind):
    choices = kind.name.split("|") if kind.is_text and kind.name not in _RIGHT else _NUMBERS
    return st.sampled_from(_RIGHT.get(kind.name, choices))


def _setting(name):
    right = _right(name.option.kind)
    return st.tuples(st.just(name), right | HOSTILE | st.builds(str.__add__, right, HOSTILE))


# A config file would be looked for on the real disk.
_NAMES = [it for it in names.FLAGS.values() if it.flag not in ("config-file", "version")]
_TEXTUAL = [it for it in _NAMES if it.option.kind.is_text or it.option.kind is kinds.DURATION]

#: A name, and a flag's text for it.
SETTING = (st.sampled_from(_NAMES) | st.sampled_from(_TEXTUAL)).flatmap(_setting)
SETTINGS = st.lists(SETTING, min_size=1, max_size=2, unique_by=lambda it: it[0].option.field)
