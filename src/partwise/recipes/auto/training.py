from functools import partial

import numpy as np

from partwise.data.labels import Labels
from partwise.data.progress import Progress
from partwise.data.workers import Mapper
from partwise.evaluation.calibrate import calibrated, run_trials
from partwise.evaluation.splits import groups, hold_out, thumbnail
from partwise.features.gradients import Gradients
from partwise.features.picture import Picture
from partwise.media.images import read_images
from partwise.model.closer import CloserLook
from partwise.model.locator import Locator
from partwise.model.pyramid import Pyramid
from partwise.model.summary import Summary
from partwise.recipes.auto.copies import Copies
from partwise.recipes.auto.passes import Pass, aligned_views, search_views, spread_points
from partwise.recipes.auto.subjects import make_subjects, reflection
from partwise.recipes.auto.survey import survey
from partwise.recipes.auto.tune import T
from partwise.recipes.options import Options
from dataclasses import replace

def fit(labels: Labels, options: Options, mapper: Mapper, progress: Progress) -> Locator:
    pixels = list(read_images([image.source for image in labels]))
    colour = any(p.ndim == 3 for p in pixels)
    pictures = [Picture(np.dstack([p] * 3) if colour and p.ndim == 2 else p) for p in pixels]
    xy = np.array([o.xy for image in labels for o in image.objects])
    sizes = np.array([p.size for image, p in zip(labels, pictures) for _ in image.objects])
    found = survey(labels.skeleton.names, xy, sizes)
    by_image = make_subjects(labels, pictures, found, options.missing == "hidden")
    everyone = [s for some in by_image for s in some]
    rng = np.random.default_rng(options.seed)
    held = hold_out(labels, groups(labels, list(map(thumbnail, pictures))), rng) if T("hold", 1) else []
    fitted = [s for i, some in enumerate(by_image) if i not in held for s in some]
    twins = found.symmetry or found.frame.twins
    reflect = partial(reflection, found) if found.symmetry else None
    features = Gradients()
    wide, close = search_views(found, sizes, 16), aligned_views(found, 16)
    every = np.arange(xy.shape[1])
    search = Pass(found, Copies(fitted, wide, twins, reflect, options.seed), features, spread_points(found), None, int(1000 * options.effort), mapper)
    closer = Pass(found, Copies(fitted, close, twins, reflect, options.seed + 1), features, every, None, int(1500 * options.effort), mapper)
    low, high = np.quantile(found.log_sizes, [0.03, 0.97])
    levels = np.linspace(low + 0.15, high - 0.15, int(np.ceil((high - low - 0.3) / 0.3)) + 1) if high - low > 0.45 else [0]
    pyramid = Pyramid(tuple(float(wide.zoom / found.size / np.exp(l)) for l in levels), found.side, found.relative, mirror=bool(found.frame.twins))
    hid = np.array([s.hidden for s in everyone]); loc = np.array([s.located for s in everyone])
    trust = (hid & loc).sum(0) / np.maximum(hid.sum(0), 1)

    def assemble():
        return Locator(labels.skeleton, colour, search.stage, pyramid, (CloserLook(closer.stage, found.frame, close.window, wide.zoom, trust),), "median", summary=Summary(learner="conditional", objective=closer.descent.objective))

    for one in (search, closer):
        one.learn(fitted, 0.6, mapper, lambda n: None)
    trials = run_trials(assemble(), [(pictures[i], labels.images[i].objects) for i in held], mapper)
    for one in (search, closer):
        one.learn(everyone, 1, mapper, lambda n: None)
    return calibrated(assemble(), trials, len(held))
