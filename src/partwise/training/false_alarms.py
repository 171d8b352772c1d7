"""Hard-negative mining: what the search takes for objects in the labelled images, wrongly."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from partwise.detector.detector import Detector
from partwise.detector.search import ScoredImage
from partwise.evaluation.counting import near_edge
from partwise.support.threads import Mapper
from partwise.training.crowds import Crowd
from partwise.training.samples import Dataset, LabelledPyramid, Sample

#: How many images are searched, and how many proposals each gives beyond its number of objects.
_IMAGES, _SURPLUS = 40, 8


def false_alarms(
    search: Detector,
    zoom: float,
    crowd: Crowd,
    dataset: Dataset,
    samples: Sequence[Sample],
    mapper: Mapper,
) -> list[Sample]:
    """Wrong proposals in the samples' images, as samples whose ``others`` are the real objects.

    ``zoom`` is the size in pixels at which the search expects an object.
    """
    firsts = list({sample.image: sample for sample in samples}.values())
    firsts = firsts[:: (len(firsts) - 1) // _IMAGES + 1]

    def mine(job: tuple[Sample, LabelledPyramid]) -> list[Sample]:
        sample, (pyramid, _) = job
        objects = np.array([one.xy for one in samples if one.image == sample.image])
        wrong = []
        proposals = iter(ScoredImage(search, pyramid).proposals().next, None)
        for proposal in islice(proposals, len(objects) + _SURPLUS):
            view = proposal.heatmaps.view
            alignment = crowd.mean_shape.align(proposal.xy, zoom / view.zoom, view.mirrored)
            if not (
                near_edge(alignment.centre, alignment.size, pyramid.size)
                or crowd.shows_any(crowd.window.view(alignment), objects)
            ):
                wrong.append(replace(sample, pyramid=pyramid, alignment=alignment, others=objects))
        return wrong

    jobs = zip(firsts, dataset.whole([sample.image for sample in firsts]), strict=True)
    return [one for some in mapper(mine, jobs) for one in some]
