"""Parsing text, JSON, YAML and XML within the stated limits, with errors that name the file."""

import io
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO
from xml.etree import ElementTree

from partwise.support.errors import InputError
from partwise.support.limits import MAX_CONFIG_BYTES, MAX_LABEL_BYTES

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def require_size(path: Path, limit: int = MAX_LABEL_BYTES) -> None:
    """Refuse a file that is too large, before any of it is read."""
    if path.stat().st_size > limit:
        raise InputError(f"{path} is above the limit of {limit:,} bytes. Split it into parts.")


def read_text(path: Path) -> str:
    """A file in UTF-8, UTF-16 or the Windows code page, with every line ending as a newline."""
    from charset_normalizer import from_bytes

    require_size(path)
    # With so little to sample, it takes the first of these that fits, whatever the text says.
    text = from_bytes(
        path.read_bytes(),
        steps=1,
        chunk_size=1,
        cp_isolation=_ENCODINGS,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if text is None:
        raise InputError(f"{path} is not text. If it holds labels, save it again as UTF-8.")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def as_file(text: str) -> TextIO:
    """Text to read by lines. `io.StringIO` would take four bytes for each character."""
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path} is not valid JSON: {error.msg} at line {error.lineno}. Export it again."
        ) from None


def read_yaml(path: Path) -> dict[Any, Any]:
    """A YAML mapping of plain values; empty if the file holds something else."""
    import yaml

    require_size(path, MAX_CONFIG_BYTES)
    try:
        content = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise InputError(f"{path} is not valid YAML{place}. Correct it.") from None
    return content if isinstance(content, dict) else {}


def xml_root_tag(path: Path) -> str:
    """The outermost tag. A document type, which is where entities are declared, is refused."""
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import iterparse

    try:
        with _open_xml(path) as file:
            return next(iterparse(file, ("start",), forbid_dtd=True))[1].tag
    except DefusedXmlException:
        raise InputError(
            f"{path} has a DOCTYPE; partwise does not expand XML entities. Remove it."
        ) from None


def xml_elements(path: Path, *tags: str) -> Iterator[ElementTree.Element]:
    """Each element with one of ``tags``, complete, and freed once the next is asked for."""
    xml_root_tag(path)  # With no document type, the much faster standard parser is safe.
    with _open_xml(path) as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag in tags:
                yield element
                element.clear()


@contextmanager
def _open_xml(path: Path) -> Iterator[TextIO]:
    try:
        # dlib declares Latin-1 whatever it writes, so the declaration is passed over.
        yield as_file(read_text(path))
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}. Export it again.") from None


def text_of(value: Any) -> str:
    """A name from a parsed file, where it may have been typed as a number."""
    if not isinstance(value, (str, int, float)):
        raise TypeError(f"a name is {'missing' if value is None else 'not text'}")
    return str(value)
