"""Which files a prediction writes, decided and checked before any picture is looked at."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from partwise.data.errors import InputError
from partwise.data.labels import ImageSource
from partwise.formats.placing import unique_stems
from partwise.media.folders import is_image, is_video
from partwise.media.video import VideoWriter
from partwise.tasks.clips import Clip, Gathered
from partwise.tasks.guarding import require_not_inputs, require_only_predictions, require_writable

TIMES_HEADER = "frame,seconds\n"


@dataclass
class Destinations:
    """Files by the number of each clip.

    Attributes
    ----------
    results
        Each file of predictions with the clips it holds.
    times
        A video's timestamps.
    films, pictures
        Overlays: a video with the clips it shows, or a file for each picture of a clip.
    """

    results: dict[Path, list[int]]
    times: dict[int, Path]
    films: dict[Path, list[int]]
    pictures: dict[int, list[Path]]

    @property
    def overlays(self) -> Iterator[Path]:
        yield from self.films
        for paths in self.pictures.values():
            yield from paths


def plan_destinations(gathered: Gathered, out: Path, overlay: Path | None) -> Destinations:
    """Name every output, and refuse any that would replace an input or labels."""
    clips = gathered.clips
    videos = [number for number, clip in enumerate(clips) if clip.video]
    stems = dict(zip(videos, unique_stems([clips[n].sources[0] for n in videos]), strict=True))
    plan = Destinations({}, {}, {}, {})
    for number, clip in enumerate(clips):
        path = _beside(out, stems[number]) if clip.video and len(videos) > 1 else out
        plan.results.setdefault(path, []).append(number)
        if clip.video:
            plan.times[number] = path.with_name(f"{path.stem}.timestamps.csv")
    if overlay is not None:
        _plan_overlays(plan, clips, stems, overlay)

    outputs = [*plan.results, *plan.times.values(), *plan.overlays]
    require_not_inputs(outputs, gathered.files)
    for path in plan.results:
        require_only_predictions(path)
        require_writable(path.with_name(f"{path.name}.part") if path.is_dir() else path)
    for path in plan.times.values():
        _require_only_times(path)
    for path in {path.parent: path for path in plan.overlays}.values():
        require_writable(path)
    return plan


def _plan_overlays(
    plan: Destinations, clips: Sequence[Clip], stems: dict[int, str], overlay: Path
) -> None:
    stills = [number for number, clip in enumerate(clips) if not clip.video]
    sources: list[ImageSource] = [source for number in stills for source in clips[number].sources]
    names = iter(unique_stems(sources))
    if is_video(overlay):
        VideoWriter(overlay, (2, 2), 1)  # It refuses the kinds that it cannot write.
        alone = len(stems) == 1 and not stills
        plan.films = {overlay if alone else _beside(overlay, stems[n]): [n] for n in stems}
        plan.films |= {overlay: stills} if stills else {}
    elif is_image(overlay):
        if stems:
            raise InputError(
                f"Cannot draw a video into {overlay}. End it in .mp4, or name a folder."
            )
        plan.pictures = {
            n: [
                overlay if len(sources) == 1 else _beside(overlay, next(names))
                for _ in clip.sources
            ]
            for n, clip in enumerate(clips)
        }
    else:
        plan.films = {overlay / f"{stem}_overlay.mp4": [n] for n, stem in stems.items()}
        plan.pictures = {
            n: [overlay / f"{next(names)}_overlay.jpg" for _ in clips[n].sources] for n in stills
        }


def _beside(path: Path, stem: str) -> Path:
    return path.with_name(f"{path.stem}_{stem}{path.suffix}")


def _require_only_times(path: Path) -> None:
    if path.is_file():
        with path.open(errors="replace") as file:
            if file.read(len(TIMES_HEADER)) not in ("", TIMES_HEADER):
                raise InputError(f"{path} is in the way of the timestamps. Move it away first.")
