"""Learn where an object's parts are from a few labelled images, then find them anywhere."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from partwise.api import Model, audit, evaluate, load, train
    from partwise.data.errors import InputError
    from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
    from partwise.data.pose import Pose
    from partwise.data.skeleton import Skeleton
    from partwise.formats import read_labels, write_labels
    from partwise.media.images import read_image

__all__ = [
    "ImageSource",
    "InputError",
    "Instance",
    "LabelledImage",
    "Labels",
    "Model",
    "Pose",
    "Skeleton",
    "audit",
    "evaluate",
    "load",
    "read_image",
    "read_labels",
    "train",
    "write_labels",
]

#: Names are imported when first used, so that the command line starts without NumPy or Numba.
_HOMES = {
    "InputError": "data.errors",
    "read_image": "media.images",
    "Pose": "data.pose",
    "Skeleton": "data.skeleton",
    **dict.fromkeys(("ImageSource", "Instance", "LabelledImage", "Labels"), "data.labels"),
    **dict.fromkeys(("read_labels", "write_labels"), "formats"),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
