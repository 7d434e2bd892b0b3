"""Parse one cell: a number in any common locale, a missing value or text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

_MISSING = re.compile(r"(?i)[-–—.…?*_:/]*|n[./]?[ad]\.?|nan|null|none|missing|#(n/a|[a-z/0]+!)")
_SYMBOLS = r"[A-Z]{0,2}\$|[€£¥₩₹₽₺원\\%]|USD|EUR|GBP|CHF|KRW"  # CP949 stores ₩ as a backslash
_SYMBOL = re.compile(rf"^([-+(]?) ?({_SYMBOLS}) ?| ?({_SYMBOLS})(?=\)?$)")  # prefix or suffix
_NUMBER = {  # for each decimal mark: digits or groups of three, the fraction, the exponent
    ".": re.compile(r"[-+]?(?=\.?\d)(\d*|[1-9]\d{0,2}([,' ]\d{3})+)(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?=,?\d)(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d*)?([eE][-+]?\d+)?"),
}
_PLAIN_FRACTION = re.compile(r"-?\d+\.(\d\d?|\d{4,})")
_TO_FLOAT_SYNTAX = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
_TO_ASCII = str.maketrans("−–’＄％，．", "--'$%,.")
_KEYWORDS = {"true": "1", "false": "0", "inf": "1e999", "-inf": "-1e999"}
_CACHE_SIZE = 2**14  # layout detection parses the same cells many times


def normalize_text(cell: Any) -> str:
    """The text of `cell` in Unicode NFC, with whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFC", str(cell)).split())


@lru_cache(maxsize=_CACHE_SIZE)
def parse_number_candidates(cell: Any) -> dict[str, float]:
    """{decimal mark: value} for each valid mark: 1,500 has two, 1,5 has one, and text has none."""
    if isinstance(cell, int | float):
        return dict.fromkeys(".,", float(cell))
    if isinstance(cell, str) and _PLAIN_FRACTION.fullmatch(cell):  # the most common case
        return {".": float(cell)}
    text = _SYMBOL.sub(lambda match: match[1] or "", normalize_text(cell).translate(_TO_ASCII), 1)
    if text[:1] + text[-1:] == "()":  # accounting formats write -5 as (5) or 5-, and 0 as "$ -"
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1] if text != "-" else "0"
    text = _KEYWORDS.get(text.lower(), text)
    marks = [mark for mark in ".," if _NUMBER[mark].fullmatch(text)]
    return {mark: float(text.translate(_TO_FLOAT_SYNTAX[mark])) for mark in marks}


def find_unit_symbol(text: str) -> str:
    """The currency symbol or percent sign in `text`, or an empty string."""
    match = _SYMBOL.search(text)
    return match[2] or match[3] if match else ""


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(text))


@lru_cache(maxsize=_CACHE_SIZE)
def classify_cell(cell: Any) -> Literal["missing", "number", "text"]:
    if is_missing(normalize_text(cell)):
        return "missing"
    return "number" if parse_number_candidates(cell) else "text"


def is_mostly_numeric(cells: Iterable[Any]) -> bool:
    counts = Counter(map(classify_cell, cells))
    return counts["number"] >= counts["text"]
