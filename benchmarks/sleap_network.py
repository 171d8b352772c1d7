"""The seconds that sleap-nn's baseline UNet takes for one frame's views, such as 320x240.

The benchmarks run it with an interpreter that has sleap-nn. Only the network is timed, with
untrained weights and without decoding or peak finding, so this is a lower bound on SLEAP's time.
"""

import sys
import time

import torch
from sleap_nn.architectures.unet import UNet

BATCH, REPEATS = 4, 10

network = UNet(
    output_stride=2, in_channels=1, filters=16, filters_rate=2, down_blocks=4, up_blocks=3
)
views = [torch.rand(BATCH, 1, *map(int, size.split("x")[::-1])) for size in sys.argv[1:]]
with torch.inference_mode():
    list(map(network.eval(), views))
    began = time.perf_counter()
    for _ in range(REPEATS):
        list(map(network, views))
print((time.perf_counter() - began) / BATCH / REPEATS)
