"""Files that are known and not read: what each is, and how to export its points."""

import re
from pathlib import Path

from partwise.support.errors import InputError

_AS_TABLE = "Save its points as a table with the columns image, point, x and y."
_AS_TPS = "Save it as TPS."
_AS_COCO = "Export it as COCO keypoints."
_IN_IMAGEJ = "Open it over its image in ImageJ, choose Measure, and save the results as CSV."
_NTS = "an NTS (NTSYS) file", "Save it as TPS, for instance with tpsUtil."
_WORKBOOK = "a workbook", "Save its sheet as CSV."
_SLICER = "3D Slicer's markups, in millimetres", "Save pixel positions as a table instead."

_BY_SUFFIXES = {
    ".nts .dta": _NTS,
    ".xlsx .xlsm .ods .numbers": _WORKBOOK,
    ".fcsv": _SLICER,
    ".morphoj": ("a MorphoJ project", f"Export its raw coordinates. {_AS_TPS}"),
    ".roi": ("an ImageJ selection", _IN_IMAGEJ),
    ".zip": ("a ZIP archive", f"Unpack it. If it is a set of ImageJ selections: {_IN_IMAGEJ}"),
    ".mat": ("a MATLAB file", _AS_TABLE),
    ".npy .npz": ("a NumPy array", _AS_TABLE),
    ".pickle .pkl": ("a Python pickle", "If it is DeepLabCut's, give the .h5 or .csv beside it."),
    ".rds .rda .rdata": ("an R data file", "Save it as TPS, with geomorph's writeland.tps."),
    ".nwb": ("an NWB file", "Convert it to .slp with sleap-io."),
    ".lbl .trk": ("from the Animal Part Tracker", _AS_COCO),
    ".pp": ("MeshLab's points on a 3-D surface", "Label points on images instead."),
}
_BY_SUFFIX = {suffix: kind for some, kind in _BY_SUFFIXES.items() for suffix in some.split()}
_BY_CONTENT = {
    r"\Aversion https://git-lfs": ("a Git LFS pointer to the real file", "Run git lfs pull."),
    r"(?i)\A\s*<(!doctype )?html": ("a web page", "Download the raw file."),
    r'_via_|"shape_attributes"|region_shape_attributes|"vid_list"|VGG Image Annotator': (
        "from the VGG Image Annotator (VIA)",
        _AS_TABLE,
    ),
    r"(?im)^\[(individuals|rawpoints)\]": ("a Morphologika file", _AS_TPS),
    r'(?i)\A("[^\n]*\n)*1 +\d+[bl]? +\d+[bl]? +[01]( +\S+)?( +dim *= *\d)? *\n': _NTS,
    r"Markups fiducial file|markups-schema": _SLICER,
    r'"pose_keypoints_2d"': ("OpenPose's output for one image", _AS_COCO),
    r'"geometryType"|"classTitle"': ("from Supervisely", _AS_COCO),
    r'"dm_format_version"|"label_id"': ("from Datumaro", _AS_COCO),
    r'"data_row"': ("from Labelbox", _AS_COCO),
    r'"joints_vis"|"joint_self"': ("MPII's list of joints", _AS_COCO),
    r"\A[^<]*(<\?.*\?>\s*)?<annotation[ >][\s\S]*<bndbox>": (
        "Pascal VOC's boxes, with no points",
        _AS_COCO,
    ),
    r"<CellCounter_Marker_File": ("from ImageJ's Cell Counter", _IN_IMAGEJ),
    r"<TrackMate": ("a TrackMate session", _AS_TABLE),
}

OTHER_SUFFIXES = tuple(_BY_SUFFIX)


class OtherToolError(InputError):
    """A file of a known kind that is not read."""


def refuse_by_name(path: Path) -> None:
    if kind := _BY_SUFFIX.get(path.suffix.lower()):
        raise other_tool(path, *kind)
    if path.suffix.lower() == ".xls":  # ImageJ gives this extension to plain text.
        with path.open("rb") as file:
            if file.read(4) == b"\xd0\xcf\x11\xe0":
                raise other_tool(path, *_WORKBOOK)


def refuse_by_content(path: Path, head: str) -> None:
    for pattern, kind in _BY_CONTENT.items():
        if re.search(pattern, head):
            raise other_tool(path, *kind)


def other_tool(path: Path, what: str, remedy: str) -> InputError:
    return OtherToolError(f"{path} is {what}, which is no format that partwise reads. {remedy}")
