"""Loading the labelled objects, within a memory budget."""

from dataclasses import replace

import numpy as np

from partwise.data.labels import Labels
from partwise.features.picture import Picture
from partwise.model.frame import Placement
from partwise.recipes.auto.copies import Subject
from partwise.recipes.auto.survey import Survey


def make_subjects(
    labels: Labels, pictures: list[Picture], survey: Survey, missing_is_hidden: bool
) -> list[list[Subject]]:
    """Each image's objects."""
    placed = iter(zip(survey.placements, survey.shapes, strict=True))
    by_image = []
    for image, picture in zip(labels, pictures, strict=True):
        subjects = []
        for instance in image.objects:
            placement, shape = next(placed)
            guess = placement.view(1, (1, 1), np.zeros(2)).to_image(shape)
            guess = guess[list(survey.frame.twins)] if placement.mirrored else guess
            located = instance.located
            xy = np.where(located[:, None], instance.xy, guess)
            hidden = ~instance.visible & (located | missing_is_hidden)
            subjects.append(Subject(picture, placement, xy, located, hidden, xy[:0]))
        everyone = np.array([subject.xy for subject in subjects])
        by_image.append([replace(s, others=np.delete(everyone, i, 0)) for i, s in enumerate(subjects)])
    return by_image


def reflection(survey: Survey, subject: Subject) -> Placement:
    """A symmetric subject's placement as seen in a mirror."""
    xy = np.where(subject.located[:, None], subject.xy, np.nan)
    return replace(survey.frame, twins=survey.symmetry).place(xy, subject.placement.size, True)
