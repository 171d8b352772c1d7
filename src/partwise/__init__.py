"""Learn where an object's parts are from a few labelled images, then find them anywhere."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from partwise.api import Model, audit, evaluate, load, train
    from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
    from partwise.data.pose import Pose
    from partwise.data.skeleton import Skeleton
    from partwise.detector.posterior import Posterior
    from partwise.evaluation.metrics import Evaluation
    from partwise.formats import read_labels, write_labels
    from partwise.media.images import read_image
    from partwise.support.errors import InputError
    from partwise.tasks.labelling import Session
    from partwise.tasks.labelling.audit import Suspect

__all__ = [
    "Evaluation",
    "ImageSource",
    "InputError",
    "Instance",
    "LabelledImage",
    "Labels",
    "Model",
    "Pose",
    "Posterior",
    "Session",
    "Skeleton",
    "Suspect",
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
    "InputError": "support.errors",
    "Session": "tasks.labelling",
    "Suspect": "tasks.labelling.audit",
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
