"""Lengths of time as people write them."""

import re

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = re.compile(r"(\d+(?:\.\d+)?|\.\d+)\s*(ms|[smhd])\s*", re.ASCII)
_WHOLE = re.compile(f"(?:{_PART.pattern})+", re.ASCII)


def parse_duration(text: str) -> float:
    """The seconds in `500ms`, `30s`, `1h30m` or `2d`. `0` is the only number that needs no unit."""
    text = text.strip()
    if text == "0":
        return 0.0
    if not _WHOLE.fullmatch(text):
        if re.fullmatch(r"[\d.]+", text):
            raise ValueError(f"`{text}` has no unit. Write `{text}s` for seconds or `{text}m` for minutes.")
        raise ValueError(f"`{text}` is not a duration. Write it like `500ms`, `30s`, `5m`, `1h30m` or `2d`.")
    return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))


def format_duration(seconds: float) -> str:
    if seconds < 0.0005:
        return "<1 ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f}".removesuffix(".0") + " s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def parse_rate(text: str) -> float:
    """`10/s`, `500/min` or `1/2s`, as a count for each second. Raises ValueError."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?/ ?(\d*) ?(s|m|h|d)(?:ec(?:ond)?|in(?:ute)?|our|ay)?s?", text.strip())
    if not (match and float(match[1]) and int(match[2] or 1)):
        raise ValueError(f"`{text}` is not a rate. Write it like `10/s` or `500/min`.")
    return float(match[1]) / parse_duration(f"{match[2] or 1}{match[3]}")
