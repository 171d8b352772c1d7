"""Point names as people type them."""

import re

from partwise.support.limits import require_points

_SEPARATOR = re.compile(r"[\n\r\t,;]")
_RANGE = re.compile(r"(.{0,100}?)([0-9]{1,9})\s*\.\.\s*(?:\1)?([0-9]{1,9})")


def parse_names(text: str) -> list[str]:
    """Names on lines or between commas. ``lm1..12`` stands for ``lm1``, ``lm2``, ... ``lm12``."""
    names: list[str] = []
    for entry in filter(None, map(str.strip, _SEPARATOR.split(text))):
        run = _RANGE.fullmatch(entry)
        if run and (numbers := range(int(run[2]), int(run[3]) + 1)):
            require_points("The list of names", len(names) + len(numbers))
            names += [f"{run[1]}{number:0{len(run[2])}d}" for number in numbers]
        else:
            names.append(entry)
    return names
