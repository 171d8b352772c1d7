"""Several animals: how well they are found and tracked, and how fast.

    python benchmarks/crowds.py [SET...] [--features classic] [--models DIR] [--sleap PYTHON]

Each set is trained by the `partwise train` command, and scored on its test split or its clip.
"""

import argparse
import tempfile
from pathlib import Path

from running import DATA, partwise, run

import partwise as pw

#: What each set is scored on, and how many animals are sought.
CASES = {
    "bees": ("test.json", "all"),
    "fly_pair": ("clip_truth.json", "all"),
    "mouse_pair": ("clip_truth.json", 2),
}
#: The views of one fly_pair frame in SLEAP's top-down models: at half size, then each fly.
SLEAP_VIEWS = ("512x512", "160x160", "160x160")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(CASES))
    parser.add_argument("--features", default="auto")
    parser.add_argument("--models", type=Path, help="a folder to keep the models in")
    parser.add_argument("--sleap", help="a Python that has sleap-nn")
    settings = parser.parse_args()

    print("| Set | Recall | Precision | F1 | Mean px | Switches | Training | Predicting |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in settings.sets:
            (test, instances), folder = CASES[name], DATA / name
            model = Path(settings.models or scratch, f"{name}.partwise")
            options = "--json", "--features", settings.features
            training = partwise("train", folder / "train.json", "-o", model, *options)
            evaluation = pw.evaluate(pw.load(model), folder / test, instances=instances)
            assert evaluation.counting is not None
            counted, out = evaluation.counting.measures, Path(scratch, f"{name}.csv")
            source = folder / ("clip.mp4" if test.startswith("clip") else test)
            cost = partwise("predict", model, source, "-o", out, "--instances", instances)
            print(
                "| {} | {recall:.1f} | {precision:.1f} | {f1:.1f} ".format(name, **counted)
                + f"| {evaluation['mean']:.2f} | {counted.get('switches', '')} "
                + f"| {training} | {cost} |",
                flush=True,
            )
    if settings.sleap:
        seconds = run(settings.sleap, Path(__file__).with_name("sleap_network.py"), *SLEAP_VIEWS)
        print(f"\nsleap-nn's UNets alone: {1000 * float(seconds.output):.0f} ms a fly_pair frame")


if __name__ == "__main__":
    main()
