"""The few places where OpenTofu's dialect of RE2 departs from the library's."""

import re
from typing import Final

_ESCAPE: Final = r"\\[pP]\{[^}]*\}|\\."
_TOKEN: Final = re.compile(
    rf"\\Q.*?(?:\\E|\Z)|{_ESCAPE}|\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]])*+\]"
    r"|\(\?P?<(?P<name>[^=!>][^>]*)>|(?P<unnamed>\((?!\?))",
    re.DOTALL,
)
_PROPERTY: Final = re.compile(r"\\([pP])\{(\^?)([^}]*)\}")
_CATEGORY_NAMES: Final = """
L:letter Lu:uppercaseletter Ll:lowercaseletter Lt:titlecaseletter Lm:modifierletter Lo:otherletter
M:mark M:combiningmark Mn:nonspacingmark Mc:spacingmark Me:enclosingmark
N:number Nd:decimalnumber Nd:digit Nl:letternumber No:othernumber
P:punctuation P:punct Pc:connectorpunctuation Pd:dashpunctuation Ps:openpunctuation Pe:closepunctuation
Pi:initialpunctuation Pf:finalpunctuation Po:otherpunctuation
S:symbol Sm:mathsymbol Sc:currencysymbol Sk:modifiersymbol So:othersymbol
Z:separator Zs:spaceseparator Zl:lineseparator Zp:paragraphseparator
C:other Cc:control Cc:cntrl Cf:format Co:privateuse Cs:surrogate
"""


def group_names(source: str) -> list[str]:
    return [token["name"] or "" for token in _TOKEN.finditer(source) if token["name"] or token["unnamed"]]


def translate(source: str) -> str:
    """Raises ValueError for what only the library allows."""
    return _TOKEN.sub(_translate_token, source)


def _translate_token(token: re.Match[str]) -> str:
    text = token[0]
    if text == r"\C" or not (token["name"] or "").isascii():
        raise ValueError(f"{text} is not allowed")
    if text.startswith("["):
        return re.sub(_ESCAPE, lambda escape: _translate_escape(escape[0], "{}"), text)
    return _translate_escape(text, "[{}]")


def _translate_escape(text: str, class_form: str) -> str:
    """A Unicode class may go by its long name, in any case."""
    match = _PROPERTY.fullmatch(text)
    if match is None:
        return text
    negation = "^" if (match[1] == "P") != bool(match[2]) else ""
    name = re.sub("[-_ ]", "", match[3]).lower()
    if name == "ascii":
        return class_form.format(f"[:{negation}ascii:]")
    pairs = (pair.split(":") for pair in _CATEGORY_NAMES.split())
    known = next((short for short, long in pairs if long == name), match[3].title())
    return rf"\p{{{negation}{known}}}"
