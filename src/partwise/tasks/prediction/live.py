"""Predicting frames as a program hands them over, such as from a camera."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NoReturn

import numpy as np

from partwise.data.labels import ImageSource
from partwise.detector.detector import Detector
from partwise.detector.search import ScoredImage
from partwise.media.images import ImageLike, read_image
from partwise.media.lazy_images import LazyImage
from partwise.support.errors import InputError
from partwise.support.threads import threads
from partwise.tasks.prediction.channel_order import EitherChannelOrder
from partwise.tasks.prediction.frame_ranges import FrameRange
from partwise.tasks.prediction.per_image import ImageResult, Query, predict_image


def predict_live(
    detector: Detector, query: Query, images: Iterable[ImageLike | None], frames: FrameRange
) -> Iterator[ImageResult]:
    """A result for each image, None being a lost one. Only smoothing reads ahead."""
    one_picture = isinstance(images, np.ndarray) and _is_one_picture(images.shape)
    if one_picture or not isinstance(images, Iterable):
        raise InputError("Cannot track that. Give a video's path, or an iterable of frames.")
    either_order = EitherChannelOrder()

    def predict(job: tuple[LazyImage, bool]) -> ImageResult:
        return predict_image(detector, query, job[0], either_order if job[1] else ScoredImage)

    jobs = (
        (_held(image, number, detector.colour), isinstance(image, np.ndarray))
        for number, image in islice(enumerate(images), *frames)
    )
    with threads() as mapper:
        yield from (mapper if query.smooth else map)(predict, jobs)


def _is_one_picture(shape: tuple[int, ...]) -> bool:
    return len(shape) < 3 or (len(shape) == 3 and shape[2] <= 4)


def _held(image: ImageLike | None, number: int, colour: bool) -> LazyImage:
    source = ImageSource(f"frame {number}")

    def lost() -> NoReturn:
        raise InputError(f"Frame {number} is None, so it has no points.")

    if image is None:
        return LazyImage(source, lost)
    if isinstance(image, ImageSource | str | os.PathLike):
        return LazyImage(source, partial(read_image, image, colour=colour))
    # A camera may fill the same buffer again before this frame is searched.
    return LazyImage(source, partial(np.asarray, read_image(image, colour=colour).copy()))
