"""Names as they are shown."""


def shortened(text: str, length: int) -> str:
    """`text`, without its middle if it is longer than `length`."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-(length // 2) :]}"


def scope_of(name: str) -> str:
    """The scope of a variable that no op made, which only its name records."""
    return name.rpartition("/")[0]


def rounded(count: int) -> str:
    """Such as "650", "12.8k" or "1.77M"."""
    near = float(f"{count:.3g}")
    return next(
        (f"{near / unit:g}{mark}" for unit, mark in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if near >= unit), str(count)
    )
