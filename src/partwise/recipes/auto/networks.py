"""A network for each tree pass: its examples, its training, and joining it to templates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from partwise.detector.closer_look import CloserLook
from partwise.detector.detector import Detector
from partwise.detector.stage import Stage
from partwise.features.devices import best_device, is_quick
from partwise.features.network import NARROW, STRIDE, WIDE, network_inputs
from partwise.learning.examples import Example
from partwise.learning.network import BATCH, NetworkExample, NetworkLearner
from partwise.model.appearance.network import LearnedAppearance
from partwise.model.appearance.templates import Templates, grids
from partwise.model.parts import PartModel
from partwise.model.terms import EncodedView
from partwise.recipes.auto.passes import Passes
from partwise.recipes.auto.stages import ExampleSupply, StageTrainer
from partwise.support.progress import retitled
from partwise.training.augmentation import AlignedViews, Jitter, with_rare_repeated
from partwise.training.photometric import relit
from partwise.training.samples import Sample
from partwise.training.validation import FoldModel, error, gain, offsets_of

#: A network can learn to bear far more than templates can.
_JITTER = Jitter(0.1, 0.1, 0.04, 0.04)
#: From this many objects, it pays to dwell on rare poses and to jitter some views far more; and
#: from this many, to widen the network where bfloat16 leaves the time.
_MANY, _VERY_MANY = 300, 400
#: By the number of objects, the millions of view pixels that the networks learn from in all.
_MEGAPIXELS = (40, 200, 400, 700), (450, 500, 500, 2100)
#: The same over DINOv2's tokens, and how many views have them.
_DEEP_MEGAPIXELS, _DEEP_VIEWS = 170, 600
_DROPOUT = 0.25
#: The shares of the pixels that go to the trial, and to the search.
_TRIAL, _SEARCH = 0.3, 0.2
#: The network's shares of the closer look's score that are tried, the rest being the templates'.
_SHARES = (0.5, 0.8)
#: The share of the held-out error that a network in the search must remove, to be worth its time.
_SEARCH_GAIN = 0.02


@dataclass(frozen=True, eq=False)
class NetworkViews:
    """Views by number, for a network. One in each batch shows no object; in a crowd, two."""

    examples: ExampleSupply
    faces_either_way: bool

    def __call__(self, number: int) -> NetworkExample:
        augmenter, templates = self.examples.augmenter, self.examples.templates
        rng = np.random.default_rng([augmenter.seed, 3, number])
        every = BATCH // 2 if augmenter.crowd else BATCH
        empty = number % every == every - 1 and not self.examples.tokens
        # Counting only the views with an object gives every sample its turn as one.
        one, tokens = augmenter[number if self.examples.tokens else number - number // every], None
        one = one._replace(rng=rng) if empty else one
        pixels = augmenter.negative(one, self.faces_either_way) if empty else augmenter.pixels(one)
        if self.examples.tokens:
            # These views repeat, so their light changes and some channels and tokens drop out.
            pixels, tokens = relit(pixels, rng), self.examples.tokens[one.key]
            channels = (rng.random(tokens.shape[2]) > _DROPOUT) / np.sqrt(1 - _DROPOUT)
            tokens = (
                tokens * channels.astype(np.float32) * (rng.random(tokens[..., :1].shape) > 0.1)
            )
        inputs = network_inputs(pixels)
        states = grids(templates.types, templates.hideable, *inputs.shape[:2], STRIDE)
        encoded = EncodedView(states, None)
        if empty:
            return NetworkExample(inputs, None, Example.of_nothing(encoded))
        example = self.examples.labelled(one, encoded)
        example.may_be_absent = True
        example.drawn = [target and target.draw(rng) for target in example.targets]
        return NetworkExample(inputs, tokens, example)


class Networks:
    """The networks of both passes. They learn first without one fold, then from everything."""

    def __init__(self, passes: Passes) -> None:
        objects, effort = len(passes.dataset.samples), passes.run.options.effort
        megapixels = _DEEP_MEGAPIXELS if passes.deep else float(np.interp(objects, *_MEGAPIXELS))
        self._passes, self._pixels = passes, 1e6 * effort * megapixels
        # DINOv2's search seldom fails, and more of its views would cost too much.
        self._shares = 0.0 if passes.deep else 0.5, 0.5
        self._search, self._closer = PassNetwork(passes.search), PassNetwork(passes.closer)

    def trial(self, model: FoldModel) -> FoldModel:
        """A fold's model with the networks added, in the shares that suit its held-out images."""
        pixels, self._pixels = _TRIAL * self._pixels, (1 - _TRIAL) * self._pixels
        learned = self._train(model.samples, pixels, final=False)
        if self._passes.deep:
            return model.having(_joined(model.detector, learned, self._shares))

        @cache
        def joined(shares: tuple[float, float]) -> FoldModel:
            return model.having(_joined(model.detector, learned, shares))

        closer = min(_SHARES, key=lambda share: error(offsets_of([joined((0, share))])))
        searching, _ = gain([joined((0, closer))], [joined((0.5, closer))])
        self._shares = 0.5 if searching > _SEARCH_GAIN else 0, closer
        return joined(self._shares)

    def finish(self) -> Detector:
        """A detector of templates and networks that has learned from all the samples."""
        passes = self._passes
        if passes.deep:
            distinct = max(int(_DEEP_VIEWS * passes.run.options.effort), 12)
            passes.closer.plan = replace(passes.closer.plan, distinct=distinct)
        templates = passes.train(passes.dataset.samples)
        learned = self._train(passes.dataset.samples, self._pixels, final=True)
        return _joined(templates, learned, self._shares)

    def _train(self, samples: Sequence[Sample], pixels: float, final: bool) -> Sequence[PartModel]:
        when, search = "" if final else ", with images held out", _SEARCH * bool(self._shares[0])
        if search:
            self._search.train(samples, search * pixels, final, f"Search's network{when}")
        self._closer.learner.start_from(self._search.learner)
        self._closer.train(samples, (1 - search) * pixels, final, f"Closer look's network{when}")
        return self._search.learner.model(), self._closer.learner.model()


class PassNetwork:
    """The network of one pass, while it is trained."""

    def __init__(self, trainer: StageTrainer) -> None:
        self._trainer, templates = trainer, trainer.model.appearance
        assert isinstance(templates, Templates)
        appearance = LearnedAppearance(None, templates.types, templates.hideable)
        first = self._supply(trainer.dataset.samples)(0)
        statistics = trainer.run.statistics
        # A prior on places pulls rare poses the wrong way, but in a crowd it says whose part it is.
        priors = trainer.model.priors if statistics.crowded else ()
        model = replace(trainer.model, appearance=appearance, priors=priors)
        wide = len(statistics.shapes) >= _VERY_MANY and not statistics.crowded
        widths = WIDE if wide and is_quick(best_device()) else NARROW
        self.learner = NetworkLearner(model, first, widths, trainer.run.options.seed)
        # A tiny view, or one with very many heatmaps, takes longer than its pixels say.
        pixels = max(first.inputs[..., 0].size * STRIDE**2, 12_000)
        self._view_pixels = pixels * max(0.5 + sum(templates.types) / 70, 1)

    def train(self, samples: Sequence[Sample], pixels: float, final: bool, title: str) -> None:
        """Learn from views of so many ``pixels`` in all."""
        run, steps = self._trainer.run, max(round(pixels / self._view_pixels / BATCH), 2)
        progress = retitled(run.progress, title)
        self.learner.train(self._supply(samples), steps, final, progress)

    def _supply(self, samples: Sequence[Sample]) -> NetworkViews:
        trainer = self._trainer
        augmenter, statistics = trainer.augmenter(samples), trainer.run.statistics
        if isinstance(augmenter.views, AlignedViews) and not (
            augmenter.variants or augmenter.crowd
        ):
            many = len(statistics.shapes) >= _MANY
            views = replace(augmenter.views, jitter=replace(_JITTER, rare=0.3 * many))
            samples = with_rare_repeated(samples, statistics.shapes) if many else samples
            augmenter = replace(augmenter, samples=samples, views=views)
        either_way = bool(statistics.mean_shape.flip_indices)
        return NetworkViews(trainer.supply(augmenter), either_way)


def _joined(
    detector: Detector, learned: Sequence[PartModel], shares: tuple[float, float]
) -> Detector:
    (look,) = detector.refiners
    assert isinstance(look, CloserLook)
    search, closer = map(blended, (detector.search, look.stage), learned, shares)
    look = replace(look, stage=closer)
    return replace(detector, search=search, refiners=(look,), retry_below=-np.inf)


def blended(stage: Stage, learned: PartModel, share: float) -> Stage:
    """A stage of templates with this ``share`` of every score taken from a network's model."""
    templates, appearance = stage.model.appearance, learned.appearance
    assert isinstance(templates, Templates) and isinstance(appearance, LearnedAppearance)
    if not share:
        return stage
    ends = templates.size, stage.model.unary_terms[-1][1].stop
    own, places, springs = np.split((1 - share) * stage.model.weights, ends)
    gain, prior, more = np.split(share * learned.weights, [1, learned.unary_terms[-1][1].stop])
    weights = np.concatenate([own, gain, places + (prior if len(prior) else 0), springs + more])
    model = replace(stage.model, appearance=replace(appearance, templates=templates))
    return replace(stage, model=model.with_weights(weights))
