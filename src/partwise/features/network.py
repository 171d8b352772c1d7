"""A small U-shaped convolutional network from pixels to heatmaps, run without torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from partwise.features.gradients import Gradients
from partwise.features.levels import gather

#: Pixels between the heatmaps' cells, and the number that a view's sides must divide by.
STRIDE, MULTIPLE = 4, 32
#: Channels at strides 4, 8, 16 and 32.
NARROW, WIDE = (24, 48, 64, 96), (32, 64, 96, 128)
#: Brightness is taken against its mean over this many cells, plus this many grey levels.
_SURROUND, _DARK = 25, 16
#: Cells multiplied at once: enough for an efficient product, few enough to stay in cache.
_BLOCK = 384

Tensor = TypeVar("Tensor")


class Layer(NamedTuple):
    """A convolution of ``taps`` x ``taps``. All but the last are followed by a ReLU."""

    inputs: int
    outputs: int
    taps: int = 3
    stride: int = 1


def layers(
    inputs: int, outputs: int, tokens: int, widths: Sequence[int] = NARROW
) -> dict[str, Layer]:
    """The layers by name, for so many channels of input, heatmaps and DINOv2 tokens."""
    table, before = {}, (inputs, *widths)
    for level, width in enumerate(widths):
        table[f"down{level}"] = Layer(before[level], width, stride=2 if level else 1)
        table[f"mix{level}"] = Layer(width, width)
    for level in (3, 2, 1):
        table[f"up{level}"] = Layer(widths[level], widths[level - 1], 3 if level == 1 else 1)
    table |= {"tokens": Layer(tokens, widths[1], 1)} if tokens else {}
    return table | {"fuse": Layer(widths[0], widths[0]), "head": Layer(widths[0], outputs, 1)}


def forward(
    inputs: Tensor,
    tokens: Tensor | None,
    layer: Callable[[str, Tensor], Tensor],
    add: Callable[[Tensor, Tensor], Tensor],
) -> Tensor:
    """The wiring, for arrays and for torch alike. ``add`` enlarges its second map to its first."""
    skips = []
    for level in range(len(NARROW)):
        inputs = layer(f"mix{level}", layer(f"down{level}", inputs))
        if level == 1 and tokens is not None:
            inputs = add(inputs, layer("tokens", tokens))
        skips.append(inputs)
    for level in (3, 2, 1):
        inputs = add(skips[level - 1], layer(f"up{level}", inputs))
    return layer("head", layer("fuse", inputs))


def network_inputs(pixels: np.ndarray, gradients: np.ndarray | None = None) -> np.ndarray:
    """``(rows, columns, 32 or 40)`` float32: each cell's 4x4 brightness, 2x2 colour and gradients.

    The first two are divided by the surrounding brightness, so that a dim frame looks like a bright
    one. The gradients spare the network from learning edges, which shortens its training.
    They are `Gradients`' finest map, and are computed unless given.
    """
    height, width = pixels.shape[:2]
    rows, columns = height // STRIDE, width // STRIDE
    planes = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)
    grey = planes if pixels.ndim == 2 else cv2.extractChannel(planes, 0)
    cells = cv2.resize(grey, (columns, rows), interpolation=cv2.INTER_AREA)
    mean = cv2.boxFilter(cells, cv2.CV_32F, (_SURROUND, _SURROUND))[..., None]
    values = [_blocks(grey, rows, columns) - mean]
    if pixels.ndim == 3:
        halved = cv2.resize(planes, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA)
        values.append(3 * (_blocks(halved[..., 1:], rows, columns) - np.float32(128)))
    raw = np.concatenate(values, axis=2) * (2 / (mean + _DARK))
    gradients = Gradients((1,)).extract(pixels)[0] if gradients is None else gradients
    return np.concatenate([raw, 2 * gradients - np.float32(0.7)], axis=2)


@dataclass(frozen=True, eq=False)
class Network:
    """Trained weights, in the order of `layers`, with batch normalisation folded in.

    Attributes
    ----------
    kernels
        ``(taps, taps, inputs, outputs)`` float32 arrays.
    """

    kernels: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    takes_tokens: bool = False

    def heatmaps(self, inputs: np.ndarray, tokens: np.ndarray | None = None) -> np.ndarray:
        """``(outputs, rows, columns)`` scores, from a view's `network_inputs`."""
        table = layers(1, 1, self.takes_tokens)  # Only the names and strides matter here.
        weights = dict(zip(table, zip(self.kernels, self.biases, strict=True), strict=True))

        def layer(name: str, maps: np.ndarray) -> np.ndarray:
            result = _convolve(maps, *weights[name], table[name].stride)
            return result if name == "head" else np.maximum(result, 0, out=result)

        maps = forward(inputs, tokens, layer, _add_enlarged)
        return np.ascontiguousarray(maps.transpose(2, 0, 1))


def _blocks(pixels: np.ndarray, rows: int, columns: int) -> np.ndarray:
    side = len(pixels) // rows
    return pixels.reshape(rows, side, columns, -1).swapaxes(1, 2).reshape(rows, columns, -1)


def _convolve(maps: np.ndarray, kernel: np.ndarray, bias: np.ndarray, stride: int) -> np.ndarray:
    rows, columns, channels = maps.shape
    taps, matrix = len(kernel), kernel.reshape(-1, len(bias))
    if taps == 1:
        return (maps.reshape(-1, channels) @ matrix + bias).reshape(rows, columns, -1)
    cells = np.arange(rows * columns).reshape(rows, columns)[::stride, ::stride]
    flat, result = cells.ravel(), np.empty((cells.size, len(bias)), np.float32)
    for start in range(0, cells.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        np.dot(gather(maps, flat[block], taps, taps, 1), matrix, result[block])
    result += bias
    return result.reshape(*cells.shape, -1)


def _add_enlarged(fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    rows, columns = (
        np.arange(n) * m // n for n, m in zip(fine.shape[:2], coarse.shape, strict=False)
    )
    return fine + coarse.take(columns, axis=1).take(rows, axis=0)
