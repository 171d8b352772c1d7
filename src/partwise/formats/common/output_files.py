"""Overwrite protection for label files: every file that a format writes, and its kind."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from partwise.data.labels import ImageSource
from partwise.formats.common.detection import detect_format
from partwise.formats.common.documents import read_yaml
from partwise.formats.common.image_files import other_labels, unique_stems
from partwise.formats.common.reading import read_labels
from partwise.formats.common.registry import FORMATS
from partwise.formats.common.sidecar import sidecar_path
from partwise.support.errors import InputError
from partwise.support.outputs import Guard, OccupiedError, OutputFile, Source

_NUMBER = re.compile(r"_[0-9]+$")


def check_labels_output(
    path: Path, format: str, guard: Guard, sources: frozenset[Source], predicted: bool
) -> None:
    """Raise ``InputError`` unless labels of ``sources`` may be written to ``path``."""
    if predicted and format == "deeplabcut" and FORMATS[format].module.is_collected(path.name):
        raise OccupiedError(
            f"{path} is named as DeepLabCut's labels are, which predictions never replace or join. "
            "Choose another name."
        )
    main = FORMATS[format].module.description(path) if format == "yolo" else path
    target = partial(label_target, path, format, sources, predicted)
    targets = [] if format == "pts" and (path.is_dir() or not path.exists()) else [target(main)]
    if FORMATS[format].folder:
        files = FORMATS[format].module.label_files(path)
        stems = set(unique_stems([ImageSource(s.path, frame=s.frame) for s in sources if files]))
        for file in files:
            # Numbers are added for frames and for further objects.
            frame = _NUMBER.sub("", file.stem)
            if stems.isdisjoint((file.stem, frame, _NUMBER.sub("", frame))):
                raise other_labels(file)
        targets += map(target, files)
    guard.check(*targets, target(sidecar_path(path, FORMATS[format])))


def label_target(
    path: Path, format: str, sources: frozenset[Source], predicted: bool, file: Path
) -> OutputFile:
    """The target for ``file``, which is one of the files of the output ``path``."""
    kind = f"a file of {'predictions' if predicted else 'labels'} ({FORMATS[format].title})"
    if file == sidecar_path(path, FORMATS[format]):
        return OutputFile(file, "a file of notes on labels", sources)
    if FORMATS[format].folder and file != path and file.suffix != ".yaml":
        sources = frozenset()  # The notes or the YAML file stand for the whole folder.
    return OutputFile(file, kind, sources, partial(_is_kind, format, predicted))


def image_folder(path: Path, format: str) -> Path:
    """Where the output ``path`` keeps the images that it needs as files."""
    if format == "yolo":
        return FORMATS[format].module.description(path).parent / "images" / "train"
    return path if format == "pts" else path.with_name(f"{path.stem}_images")


def _is_kind(format: str, predicted: bool, file: Path) -> bool | None:
    """Whether ``file`` is in ``format``. A person's labels never give way to predictions."""
    with suppress(InputError, OSError):
        if format == "yolo" and file.suffix != ".txt":
            found = "kpt_shape" in read_yaml(file)
        else:
            found = FORMATS[detect_format(file)[0]].module_name == FORMATS[format].module_name
        # Any HDF5 file passes for DeepLabCut's until it is read.
        if not found or not (predicted or format == "deeplabcut"):
            return found
        if FORMATS[format].folder and file.suffix in (".txt", ".pts"):
            return None
        return read_labels(file, partial=True).predicted or not predicted
    return None
