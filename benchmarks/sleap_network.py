"""The seconds that sleap-nn's baseline UNet takes for one 640x480 frame at half size.

Run by benchmarks/speed.py with an interpreter that has sleap-nn. Only the network is timed, with
untrained weights and without decoding or peak finding, so this is a lower bound on SLEAP's time.
"""

import time

import torch
from sleap_nn.architectures.unet import UNet

BATCH, REPEATS = 4, 10

network = UNet(
    output_stride=2, in_channels=1, filters=16, filters_rate=2, down_blocks=4, up_blocks=3
)
frames = torch.rand(BATCH, 1, 240, 320)
with torch.inference_mode():
    network.eval()(frames)
    began = time.perf_counter()
    for _ in range(REPEATS):
        network(frames)
print((time.perf_counter() - began) / BATCH / REPEATS)
