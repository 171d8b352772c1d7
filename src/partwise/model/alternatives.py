"""The n best poses that really differ, from max-marginals."""

import numpy as np

from partwise.inference.semiring import FORBIDDEN
from partwise.model.finding import Finding


def distinct_poses(finding: Finding, count: int, radius: float, within: float) -> list[Finding]:
    """The best poses of a finding's sight, in order.

    Each is exactly the best pose in which some part lies over ``radius`` image pixels from where
    every earlier pose has it. None scores more than ``within`` per part below the first.
    """
    sight, hints = finding.sight, finding.hints
    model, parts = sight.stage.model, len(sight.unaries)
    unaries = sight.hinted(hints)
    beliefs = sight.beliefs(hints, soft=False)
    open_totals, best = beliefs.state_totals(), beliefs.total
    poses: list[Finding] = []
    while True:
        states = beliefs.decode()
        poses.append(Finding(sight.points(states[None])[0], sight, hints, beliefs.total / parts))
        for part, space in enumerate(sight.scene.states):
            gaps = space.squared_gaps(space.place(states[part : part + 1])[0])
            taken = ~(gaps > (radius * sight.view.zoom) ** 2)
            open_totals[part] = np.where(taken, FORBIDDEN, open_totals[part])
        part = int(np.argmax([totals.max() for totals in open_totals]))
        if len(poses) >= count or not open_totals[part].max() > best - within * parts:
            return poses
        state = open_totals[part].argmax()
        held = np.full_like(unaries[part], FORBIDDEN)
        held.ravel()[state] = unaries[part].ravel()[state]
        beliefs = model.beliefs(
            sight.scene, [*unaries[:part], held, *unaries[part + 1 :]], soft=False
        )
