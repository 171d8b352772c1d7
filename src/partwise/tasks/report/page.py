"""Putting the report together. Every name that came from a user's file is escaped."""

import os
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from pathlib import Path

from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from partwise.detector.detector import Detector
from partwise.evaluation.metrics import Evaluation, Match
from partwise.plots.charts import calibration_chart, pck_chart, reliability
from partwise.plots.model_plot import draw_model
from partwise.support.drawing import data_url, png_of
from partwise.support.errors import InputError
from partwise.support.outputs import OutputFile
from partwise.support.palette import colour
from partwise.tasks.describe import counted, describe_model
from partwise.tasks.report.gallery import card

_WORST, _TYPICAL = 6, 3
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_COLUMNS = {
    "mean": "Mean, px",
    "median": "Median, px",
    "pck5": "Within 5%",
    "pck10": "Within 10%",
    "pck20": "Within 20%",
}


def report_target(path: str | os.PathLike[str]) -> OutputFile:
    """A report as an output."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write a report to {path}. End its name in .html.")
    return OutputFile(Path(path), "a report")


def report_html(detector: Detector, evaluation: Evaluation, title: str) -> str:
    """The whole page, with its styles and images embedded."""
    title = escape(title)
    ranked = sorted(evaluation.matches, key=lambda match: -match.mean_error)
    typical = ranked[max((len(ranked) - _TYPICAL) // 2, 0) :][:_TYPICAL]
    bands, names = reliability(evaluation), evaluation.skeleton.names
    style = files(__package__).joinpath("style.css").read_text("utf-8")
    images = len({id(match.image) for match in ranked})
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
<h1>Evaluation</h1>
<p>{title}: {counted(int(evaluation["points"]), "labelled point")} on
{counted(len(ranked), "object")} in {counted(images, "image")}.
<strong>{evaluation.caveat}</strong></p>
<dl>
<div><dt>Mean error</dt><dd>{evaluation["mean"]:.2f} px</dd></div>
<div><dt>Median error</dt><dd>{evaluation["median"]:.2f} px</dd></div>
<div><dt>Within 10% of object size</dt><dd>{evaluation["pck10"]:.1f}%</dd></div>
<div><dt>Calibration error</dt><dd>{bands.error:.3f}</dd></div>
</dl>
<h2>Error per part</h2>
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
{_image(calibration_chart(bands), "Calibration")}</section>
</div>
<h2>Worst images</h2>
<p>White crosses are labels, dots are predictions, and ellipses should hold the truth 95% of the
time. Point at a dot for its name.</p>
{_cards(ranked[:_WORST], names)}
<h2>Typical images</h2>
<p>Those nearest the median error.</p>
{_cards(typical, names)}
<h2>The model</h2>
<pre>{escape(describe_model(detector))}</pre>
{_image(draw_model(detector), "The model's templates and springs")}
</html>
"""


def _table(evaluation: Evaluation) -> str:
    longest = max(measures["mean"] for measures in evaluation.parts.values()) or 1

    def row(label: str, measures: dict[str, float]) -> str:
        cells = "".join(
            f"<td>{measures[key]:.1f}%</td>" if "pck" in key else f"<td>{measures[key]:.2f}</td>"
            for key in _COLUMNS
        )
        bar = f'<td class="bar"><div style="width:{measures["mean"] / longest:.1%}"></div></td>'
        return f"<tr><th>{label}</th><td>{measures['points']:,}</td>{bar}{cells}</tr>\n"

    rows = "".join(
        row(f'<i style="background:{to_hex(colour(point))}"></i>{escape(name)}', measures)
        for point, name in enumerate(evaluation.skeleton.names)
        if (measures := evaluation.parts.get(name))
    )
    heads = "".join(f"<th>{head}</th>" for head in ("Part", "Labels", "", *_COLUMNS.values()))
    return (
        f'<div class="scroll"><table><thead><tr>{heads}</tr></thead><tbody>{rows}</tbody>'
        f"<tfoot>{row('All', evaluation.overall)}</tfoot></table></div>"
    )


def _cards(matches: Sequence[Match], names: tuple[str, ...]) -> str:
    return f'<div class="cards">{"".join(card(match, names) for match in matches)}</div>'


def _image(figure: Figure, description: str) -> str:
    return f'<img alt="{description}" src="{data_url(png_of(figure), "png")}">'
