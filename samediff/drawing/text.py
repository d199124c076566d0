"""Names as they are shown."""

import re

# Control characters, line separators, and the code points that XML or UTF-8 cannot hold.
_UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """`text` on one line, with what cannot be shown spelled as Python spells it."""
    return _UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shortened(text: str, length: int) -> str:
    """`text`, without its middle if it is longer than `length`."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-(length // 2) :]}"


def scope_of(name: str) -> str:
    """The scope of a variable that no op made, which only its name records."""
    return name.rpartition("/")[0]


def counted(count: int, noun: str) -> str:
    """Such as "1 op" or "5,000 ops"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def rounded(count: int) -> str:
    """Such as "650", "12.8k" or "1.77M"."""
    near = float(f"{count:.3g}")
    return next(
        (f"{near / unit:g}{mark}" for unit, mark in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if near >= unit), str(count)
    )
