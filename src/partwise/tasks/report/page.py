"""Putting the report together. Every name that came from a user's file is escaped."""

import os
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from pathlib import Path

from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from partwise.detector.detector import Detector
from partwise.evaluation.counting import Counting
from partwise.evaluation.metrics import Evaluation, Match
from partwise.evaluation.oks import SIGMA
from partwise.evaluation.units import SUCCESS_RADII
from partwise.plots.charts import bias_chart, calibration_chart, pck_chart
from partwise.plots.model_plot import draw_model
from partwise.support.drawing import data_url, png_of
from partwise.support.errors import InputError, listing
from partwise.support.outputs import OutputFile
from partwise.support.palette import colour
from partwise.tasks.describe import counted, describe_model
from partwise.tasks.report.gallery import card, mistakes_card

_WORST, _TYPICAL = 6, 3
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
#: Each measure's heading and format.
_SHOWN = {
    "mean": ("Mean, px", "{:.2f}"),
    "median": ("Median, px", "{:.2f}"),
    "mean_mm": ("Mean, mm", "{:.3f}"),
    "median_mm": ("Median, mm", "{:.3f}"),
    "bias": ("Bias, px", "{:.2f}"),
    **{f"pck{percent}": (f"Within {percent}%", "{:.1f}%") for percent in (5, 10, 20)},
    **{f"sdr{radius:g}": (f"Within {radius:g} mm", "{:.1f}%") for radius in SUCCESS_RADII},
    "calibration_error": ("Calibration error", "{:.3f}"),
    "variance_kept": ("Procrustes variance kept", "{:.2f}"),
    **{f"slope{axis}": (f"Slope on axis {axis}", "{:.2f}") for axis in (1, 2, 3)},
    "recall": ("Recall", "{:.1f}%"),
    "precision": ("Precision", "{:.1f}%"),
    "f1": ("F1", "{:.1f}%"),
    "oks_map": ("OKS mAP", "{:.1f}%"),
    "switches": ("Identity switches", "{:,}"),
}
_COLUMNS = ("mean", "median", "mean_mm", "bias", "pck5", "pck10", "pck20")


def report_target(path: str | os.PathLike[str]) -> OutputFile:
    """A report as an output."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write a report to {path}. End its name in .html.")
    return OutputFile(Path(path), "a report")


def report_html(detector: Detector, evaluation: Evaluation, title: str) -> str:
    """The whole page, with its styles and images embedded."""
    title = escape(title)
    style = files(__package__).joinpath("style.css").read_text("utf-8")
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
<h1>Evaluation</h1>
<p>{title}: {counted(evaluation.objects, "labelled object")} in
{counted(evaluation.images, "image")}. {" ".join(evaluation.notes)}
<strong>{evaluation.caveat}</strong></p>
{_figures(evaluation, "mean", "median", "pck10", "calibration_error")}
{_figures(evaluation, "mean_mm", "median_mm", *(f"sdr{radius:g}" for radius in SUCCESS_RADII))}
{_objects(evaluation, evaluation.counting) if evaluation.counting else ""}
{_errors(evaluation) if evaluation.matches else ""}
<h2>The model</h2>
<pre>{escape(describe_model(detector))}</pre>
{_image(draw_model(detector), "The model's templates and springs")}
</html>
"""


def _objects(evaluation: Evaluation, counting: Counting) -> str:
    faulty = [tally for tally in counting.tallies if tally.missed or tally.extras]
    faulty.sort(key=lambda tally: -len(tally.missed) - len(tally.extras))
    places = list(dict.fromkeys(str(t.predicted.image.source) for t, _ in counting.switches))
    switches = f"<p>Identities switch in {escape(listing(places))}.</p>" if places else ""
    return f"""<h2>Finding the objects</h2>
<p>Without being told how many each image has, the model missed {evaluation["missed"]:,} and added
{evaluation["extras"]:,}. An object is found if its points' median error is below a fifth of its
size. Extra ones at the edge of the image count only in OKS mAP, whose sigma is {SIGMA}.</p>
{_figures(evaluation, "recall", "precision", "f1", "oks_map", "switches")}{switches}
{"<p>The images with the most mistakes:</p>" * bool(faulty)}
<div class="cards">{"".join(map(mistakes_card, faulty[:_WORST]))}</div>"""


def _errors(evaluation: Evaluation) -> str:
    ranked = sorted(evaluation.matches, key=lambda match: -match.mean_error)
    typical = ranked[max((len(ranked) - _TYPICAL) // 2, 0) :][:_TYPICAL]
    names = evaluation.skeleton.names
    return f"""<h2>Error per part</h2>
<p>Percentages are of the object's size: the longer side of the box around its labelled points.</p>
{_table(evaluation)}
<div class="pair">
<section><h2>PCK curve</h2>
<p>The share of points within each distance of their label. Each part has its colour from the
table.</p>
{_image(pck_chart(evaluation), "PCK curve")}</section>
<section><h2>Calibration</h2>
<p>Honest confidence lies on the diagonal. Right means visible and within 5% of the object's size.
Numbers count points.</p>
{_image(calibration_chart(evaluation.reliability), "Calibration")}</section>
</div>
{_shape(evaluation)}
<h2>Worst objects</h2>
<p>White crosses are labels, dots are predictions, and ellipses should hold the truth 95% of the
time. Point at a dot for its name.</p>
{_cards(ranked[:_WORST], names)}
<h2>Typical objects</h2>
<p>Those nearest the median error.</p>
{_cards(typical, names)}"""


def _shape(evaluation: Evaluation) -> str:
    if (shape := evaluation.shape) is None:
        return ""
    return f"""<h2>Shape</h2>
<div class="pair">
<section><p>From the {shape.objects:,} objects that were found and have every label. Below 1,
predicted shapes lie nearer the mean shape than the true ones do, so real differences shrink. Above
1, noise adds to them. Slopes are of predicted on true scores along the principal axes.</p>
{_figures(evaluation, "variance_kept", "slope1", "slope2", "slope3")}
<p>Bias is a point's mean error, with all objects turned the same way. It matters most when these
predictions are pooled with a person's labels.</p></section>
<section>{_image(bias_chart(shape), "Bias of each point on the mean shape")}</section>
</div>"""


def _figures(evaluation: Evaluation, *names: str) -> str:
    """Those of the measures that are known, in large type."""
    boxes = "".join(
        f"<div><dt>{_SHOWN[name][0]}</dt><dd>{_SHOWN[name][1].format(evaluation[name])}</dd></div>"
        for name in names
        if name in evaluation.overall
    )
    return boxes and f"<dl>{boxes}</dl>"


def _table(evaluation: Evaluation) -> str:
    parts = evaluation.parts
    longest = max(measures["mean"] for measures in parts.values()) or 1
    columns = [key for key in _COLUMNS if any(key in measures for measures in parts.values())]

    def row(label: str, measures: dict[str, float]) -> str:
        cells = "".join(
            f"<td>{_SHOWN[key][1].format(measures[key]) if key in measures else ''}</td>"
            for key in columns
        )
        bar = f'<td class="bar"><div style="width:{measures["mean"] / longest:.1%}"></div></td>'
        return f"<tr><th>{label}</th><td>{measures['points']:,}</td>{bar}{cells}</tr>\n"

    rows = "".join(
        row(f'<i style="background:{to_hex(colour(point))}"></i>{escape(name)}', measures)
        for point, name in enumerate(evaluation.skeleton.names)
        if (measures := parts.get(name))
    )
    titles = ("Part", "Labels", "", *(_SHOWN[key][0] for key in columns))
    heads = "".join(f"<th>{title}</th>" for title in titles)
    return (
        f'<div class="scroll"><table><thead><tr>{heads}</tr></thead><tbody>{rows}</tbody>'
        f"<tfoot>{row('All', evaluation.overall)}</tfoot></table></div>"
    )


def _cards(matches: Sequence[Match], names: tuple[str, ...]) -> str:
    return f'<div class="cards">{"".join(card(match, names) for match in matches)}</div>'


def _image(figure: Figure, description: str) -> str:
    return f'<img alt="{description}" src="{data_url(png_of(figure), "png")}">'
