"""Training a network's heatmaps, and the springs over them, by conditional likelihood.

The gradient on each part's heatmap is its marginal less its label, which torch passes back through
the network. This module needs the ``deep`` extra; nothing that predicts imports it.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torch.optim.swa_utils import update_bn

from partwise.features.devices import best_device, fastest_precision
from partwise.features.network import Layer, Network, forward, layers
from partwise.learning.conditional import residuals
from partwise.learning.examples import Example
from partwise.learning.generative import estimate
from partwise.model.appearance.network import LearnedAppearance
from partwise.model.parts import PartModel
from partwise.support.progress import Progress, silent
from partwise.support.threads import Mapper, core_count, threads

BATCH = 8
#: A step's length: against a kernel's own for Muon, and in each other weight for Adam.
_KERNEL_RATE, _OTHER_RATE, _SPRING_RATE = 0.08, 0.01, 0.02
_WARM_UP = 10
#: Recent batches, from which the averaged network's batch statistics are measured.
_RECENT = 12


class NetworkExample(NamedTuple):
    """`network_inputs` and any DINOv2 tokens, with their labels."""

    inputs: np.ndarray
    tokens: np.ndarray | None
    example: Example


#: Makes the example with a given number, always the same one.
NetworkSupply = Callable[[int], NetworkExample]


class NetworkLearner:
    """Holds a network between spells of training, so that held-out images can say when to stop.

    Parameters
    ----------
    model
        Its appearance is a `LearnedAppearance` with no network yet.
    first
        Any example, for the numbers of channels.
    """

    def __init__(
        self, model: PartModel, first: NetworkExample, widths: Sequence[int], seed: int
    ) -> None:
        assert isinstance(model.appearance, LearnedAppearance)
        self._model, self._appearance, self._device = model, model.appearance, best_device()
        tokens = 0 if first.tokens is None else first.tokens.shape[2]
        table = layers(first.inputs.shape[2], sum(model.appearance.types), tokens, widths)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self._module, self._mean = (
                _Module(table, keeps_statistics).to(self._device, memory_format=torch.channels_last)
                for keeps_statistics in (False, True)
            )
        self._steps, self._recent = 0, deque[Any](maxlen=_RECENT)
        self._coordinates = estimate(model, [], np.random.default_rng(seed))
        self._z = torch.from_numpy(self._coordinates.from_weights(self._coordinates.generative))
        kernels = (block[0].weight for block in self._module.blocks.values() if len(block) > 1)
        self._momenta = {kernel: torch.zeros_like(kernel) for kernel in kernels}
        others = [one for one in self._module.parameters() if one not in self._momenta]
        groups = [{"params": others}, {"params": [self._z]}]
        self._adam = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-6, foreach=True)

    def start_from(self, other: "NetworkLearner") -> None:
        """If untrained, take another network's weights, but for the heatmaps' own layer."""
        if not self._steps:
            weights = other._module.state_dict()
            shared = {name: value for name, value in weights.items() if ".head." not in name}
            self._module.load_state_dict(shared, strict=False)

    def train(
        self, supply: NetworkSupply, steps: int, final: bool, progress: Progress = silent
    ) -> None:
        """Take more steps, which shrink to nothing if these are the ``final`` ones."""
        earlier = torch.get_num_threads()
        try:
            with threads() as mapper:
                for step in range(steps):
                    self._steps += 1
                    pace = min(self._steps / _WARM_UP, 1 - final * step / steps)
                    self._step(supply, pace, mapper)
                    self._average(1 if final else min(10 / self._steps, 1))
                    progress("Fitting", step + 1, steps)
        finally:
            torch.set_num_threads(earlier)

    def model(self) -> PartModel:
        """The model so far. Its network averages the recent steps, and runs without torch."""
        update_bn([[batch] for batch in self._recent], self._mean)
        kernels, biases = [], []
        for block in self._mean.eval().blocks.values():
            layer = fuse_conv_bn_eval(block[0], block[1]) if len(block) > 1 else block[0]
            kernels.append(layer.weight.detach().permute(2, 3, 1, 0).cpu().numpy().copy())
            biases.append(layer.bias.detach().cpu().numpy().copy())
        network = Network(tuple(kernels), tuple(biases), "tokens" in self._mean.blocks)
        return replace(self._with_springs(), appearance=replace(self._appearance, network=network))

    def _with_springs(self) -> PartModel:
        return self._model.with_weights(self._coordinates.to_weights(self._z.numpy()))

    def _step(self, supply: NetworkSupply, pace: float, mapper: Mapper) -> None:
        # A thread for each half of the batch keeps two cores far busier than torch's own threads.
        _share_cores()
        halves = np.split(np.arange(BATCH) + (self._steps - 1) * BATCH, 2)
        results = mapper(partial(self._gradients, self._with_springs(), supply), halves)
        batches, on_network, on_springs = zip(*results, strict=True)
        self._recent.extend(batches)
        for parameter, *slopes in zip(self._module.parameters(), *on_network, strict=True):
            parameter.grad = slopes[0].add_(slopes[1])
        self._z.grad = torch.from_numpy(self._coordinates.pull_back(np.add(*on_springs)))
        for group, rate in zip(self._adam.param_groups, (_OTHER_RATE, _SPRING_RATE), strict=True):
            group["lr"] = pace * rate
        self._adam.step()
        np.clip(self._z.numpy(), self._coordinates.lower, self._coordinates.upper, self._z.numpy())
        kernels = list(self._momenta.items())
        list(mapper(partial(_muon_step, pace * _KERNEL_RATE), (kernels[::2], kernels[1::2])))

    def _gradients(
        self, model: PartModel, supply: NetworkSupply, numbers: np.ndarray
    ) -> tuple[Any, Sequence[Any], np.ndarray]:
        """Some examples as tensors, and their share of the gradients on the network and springs."""
        _share_cores()
        inputs, tokens, examples = zip(*map(supply, numbers.tolist()), strict=True)
        batch = self._tensor(inputs), None if tokens[0] is None else self._tensor(tokens)
        with fastest_precision(self._device):
            heatmaps = self._module(batch).float()
        results = map(partial(heatmap_gradient, model), heatmaps.detach().cpu().numpy(), examples)
        _, on_heatmaps, on_springs = zip(*results, strict=True)
        slope = torch.from_numpy(np.array(on_heatmaps) / BATCH).to(self._device)
        on_network = torch.autograd.grad(heatmaps, list(self._module.parameters()), slope)
        return batch, on_network, np.sum(on_springs, axis=0) / BATCH

    def _average(self, share: float) -> None:
        for mean, latest in zip(self._mean.parameters(), self._module.parameters(), strict=True):
            mean.data.lerp_(latest.data, share)

    def _tensor(self, maps: Sequence[np.ndarray]) -> Any:
        return torch.from_numpy(np.array(maps, np.float32)).to(self._device).permute(0, 3, 1, 2)


def heatmap_gradient(
    model: PartModel, heatmaps: np.ndarray, example: Example
) -> tuple[float, np.ndarray, np.ndarray]:
    """One example's loss, and its gradients on the heatmaps and on the model's own weights."""
    appearance = model.appearance
    assert isinstance(appearance, LearnedAppearance)
    encoded = appearance.from_heatmaps(np.ascontiguousarray(heatmaps))
    loss, marginals, pairs = residuals(model, replace(example, encoded=encoded))
    gain = model.weights[0]
    return loss, gain * np.concatenate(marginals), model.expected(encoded, marginals, pairs)


class _Module(nn.Module):
    def __init__(self, table: dict[str, Layer], keeps_statistics: bool) -> None:
        super().__init__()
        self.blocks = nn.ModuleDict()
        for name, (inputs, outputs, taps, stride) in table.items():
            head = name == "head"
            convolution = nn.Conv2d(inputs, outputs, taps, stride, taps // 2, bias=head)
            norm = nn.BatchNorm2d(outputs, track_running_stats=keeps_statistics)
            rest = [] if head else [norm, nn.ReLU(inplace=True)]
            self.blocks[name] = nn.Sequential(convolution, *rest)

    def forward(self, tensors: tuple[Any, Any]) -> Any:
        def add(fine: Any, coarse: Any) -> Any:
            return fine + nn.functional.interpolate(coarse, fine.shape[2:])

        return forward(*tensors, lambda name, maps: self.blocks[name](maps), add)


def _share_cores() -> None:
    torch.set_num_threads(max(core_count() // 2, 1))


def _muon_step(rate: float, kernels: Sequence[tuple[Any, Any]]) -> None:
    """Move kernels along their orthogonalised momentum (Jordan et al.'s Muon), at a fixed norm.

    torch's own takes only matrices and works in bfloat16, which most CPUs emulate slowly.
    """
    for kernel, momentum in kernels:
        momentum.lerp_(kernel.grad, 0.1)
        step = kernel.grad.lerp(momentum, 0.9).permute(0, 2, 3, 1).reshape(len(kernel), -1)
        step /= step.norm() + 1e-12
        for _ in range(4):  # Newton-Schulz, tuned to bring singular values near one quickly.
            gram = step @ step.T
            step = 3.4445 * step + (2.0315 * gram @ gram - 4.775 * gram) @ step
        step = step.reshape(len(kernel), *kernel.shape[2:], -1).permute(0, 3, 1, 2)
        kernel.data.mul_(len(kernel) ** 0.5 / kernel.data.norm()).sub_(step, alpha=rate)
