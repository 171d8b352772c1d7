"""Cards in SVG: an object under its labels and prediction, or an image with its mistakes."""

from html import escape

import cv2
import numpy as np
from matplotlib.colors import to_hex

from partwise.data.labels import ImageSource
from partwise.data.transforms import View
from partwise.evaluation.counting import Tally
from partwise.evaluation.metrics import Match
from partwise.media.images import read_image
from partwise.media.pyramid import ImagePyramid
from partwise.support.drawing import data_url, ellipse_of
from partwise.support.palette import colour

_SIDE = 480


def card(match: Match, names: tuple[str, ...]) -> str:
    """A ``<figure>`` whose points give their name, error and confidence under the pointer."""
    view = _view(match)
    left, top = view.from_image(np.array([-0.5, -0.5]))
    width, height = view.zoom * np.array(match.size)
    # The view repeats the image's border, which an inner drawing of the image's size cuts off.
    frame = f"{left:.1f} {top:.1f} {width:.1f} {height:.1f}"
    marks = "".join(_point(match, view, point, name) for point, name in enumerate(names))
    worst = int(np.nanargmax(match.errors))
    note = f"mean {match.mean_error:.1f} px; worst {names[worst]}, {match.errors[worst]:.1f} px"
    return (
        f'<figure><svg viewBox="-0.5 -0.5 {_SIDE} {_SIDE}" role="img">'
        f'<svg x="{left:.1f}" y="{top:.1f}" width="{width:.1f}" height="{height:.1f}" '
        f'viewBox="{frame}"><image x="-0.5" y="-0.5" width="{_SIDE}" height="{_SIDE}" '
        f'href="{_picture(match.image.source, view)}"/></svg>{marks}</svg>'
        f"<figcaption><b>{escape(str(match.image.source))}</b>{escape(_which(match))}<br>"
        f"{escape(note if match.pose else 'no object was found for this label')}"
        "</figcaption></figure>"
    )


def mistakes_card(tally: Tally) -> str:
    """A whole image, with a box around each object that was found, missed or extra."""
    predicted, truths = tally.predicted, tally.predicted.image.objects
    view = View.whole(predicted.size, np.eye(2) * _SIDE / max(predicted.size), 1)
    objects = [
        *(("found", f"object {t + 1}", truths[t].xy) for t in tally.pairs),
        *(("missed", f"object {t + 1}", truths[t].xy) for t in tally.missed),
        *(("extra", "prediction", predicted.poses[pose].xy) for pose in tally.extras),
    ]
    boxes = []
    for kind, name, xy in objects:
        (x, y), (right, bottom) = view.from_image(np.nanpercentile(xy, (0, 100), axis=0))
        box = f'x="{x - 3:.1f}" y="{y - 3:.1f}" width="{right - x + 6:.1f}" '
        box += f'height="{bottom - y + 6:.1f}"'
        boxes.append(f'<rect class="{kind}" {box}><title>{kind} {name}</title></rect>')
    width, height = view.size
    return (
        f'<figure><svg viewBox="-0.5 -0.5 {width} {height}" role="img">'
        f'<image x="-0.5" y="-0.5" width="{width}" height="{height}" '
        f'href="{_picture(predicted.image.source, view)}"/>{"".join(boxes)}</svg>'
        f"<figcaption><b>{escape(str(predicted.image.source))}</b><br>"
        f"{len(tally.pairs)} found (green), {len(tally.missed)} missed (red), "
        f"{len(tally.extras)} extra (dashed)</figcaption></figure>"
    )


def _picture(source: ImageSource, view: View) -> str:
    pixels = ImagePyramid(read_image(source, colour=True)).draw(view)
    encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return data_url(encoded.tobytes(), "jpeg")


def _which(match: Match) -> str:
    """What tells an object from the others in its image."""
    if len(objects := match.image.objects) == 1:
        return ""
    name = f" ({match.truth.identity})" if match.truth.identity else ""
    return f", object {objects.index(match.truth) + 1} of {len(objects)}{name}"


def _view(match: Match) -> View:
    points = np.vstack([match.truth.xy, *([match.pose.xy] if match.pose else [])])
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    span = (high - low).max()
    side = max(min(1.35 * span, max(match.size)), 1.06 * span, min(match.size) / 4)
    return View.around((low + high) / 2, np.eye(2) * _SIDE / side, (_SIDE, _SIDE))


def _point(match: Match, view: View, point: int, name: str) -> str:
    pose, radius = match.pose, 4.5 if len(match.errors) < 30 else 2.5
    shapes, facts = [], [name]
    tx, ty = view.from_image(match.truth.xy[point])
    if labelled := match.truth.located[point]:
        arm = 1.5 * radius
        cross = f"M{tx - arm:.1f} {ty:.1f}h{2 * arm}M{tx:.1f} {ty - arm:.1f}v{2 * arm}"
        shapes.append(f'<path class="halo" d="{cross}"/><path class="truth" d="{cross}"/>')
        facts.append(f"off by {match.errors[point]:.1f} px")
    if pose is not None and np.isfinite(pose.xy[point]).all() and (labelled or pose.visible[point]):
        x, y = view.from_image(pose.xy[point])
        major, minor, angle = ellipse_of(pose.covariance[point] * view.zoom**2)
        if labelled:
            shapes.append(f'<path d="M{tx:.1f} {ty:.1f}L{x:.1f} {y:.1f}"/>')
        shapes.append(
            f'<ellipse rx="{major:.1f}" ry="{minor:.1f}" '
            f'transform="translate({x:.1f} {y:.1f}) rotate({angle:.0f})"/>'
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}"/>'
        )
        facts.append(f"confidence {pose.confidence[point]:.2f}")
    title = f"<title>{escape(', '.join(facts))}</title>"
    return f'<g color="{to_hex(colour(point))}">{title}{"".join(shapes)}</g>'
