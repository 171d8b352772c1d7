"""The docs' examples run, their links resolve, and the names that they give exist.

Each example runs in a new folder, with `pw`, `model` and `labels` defined. A file that it reads
is made from its name: a model, a video, an image, labels in that format, or a folder of images.
"""

import ast
import inspect
import re
import shlex
import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from textwrap import dedent
from typing import get_args, get_type_hints

import pytest
from films import figure_film
from typer.main import get_command

import partwise as pw
from partwise import recipes
from partwise.cli.app import app
from partwise.formats.common.detection import is_label_file
from partwise.media.folders import is_image, is_video
from partwise.media.images import write_image
from partwise.tasks.demo.synthetic import SKELETON, draw_figures
from partwise.training.options import DECLARED, Options

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
#: The figure's points under the names that the examples use.
MOUSE = {"head": "snout", "hip": "tail", "left_hand": "left_paw", "right_hand": "right_paw"}
#: The parameters, of commands and calls alike, that name something to write.
OUTPUTS = {"out", "overlay", "plot", "report"}
WRITTEN_ARGUMENT = {"save": 0, "write_labels": 1, "predict": 1}
EFFORT = 0.02


def blocks(language):
    for page, text in PAGES.items():
        for block in FENCE.finditer(text):
            if block[1] == language:
                yield page, dedent(block[2])


def examples(pairs):
    """Parameters named by their page and their number on it."""
    pairs = list(pairs)
    pages = [page for page, _ in pairs]
    return [
        pytest.param(text, id=f"{page}-{pages[:n].count(page) + 1}")
        for n, (page, text) in enumerate(pairs)
    ]


PYTHON = examples(blocks("python"))
COMMANDS = examples(
    (page, line)
    for page, block in blocks("sh")
    for line in block.replace("\\\n", " ").splitlines()
    if line.startswith("partwise ")
)


def save_figures(folder, count, seed=0):
    names = tuple(MOUSE.get(name, name) for name in SKELETON.names)
    labels = replace(draw_figures(count, seed), skeleton=replace(SKELETON, names=names))
    for image in labels:
        path = folder / image.source.name
        write_image(path, pw.read_image(image.source))
        image.source = pw.ImageSource(path.name, path)
    return labels


@pytest.fixture(scope="module")
def quick_training():
    """Little effort, and one real training for each skeleton and set of options.

    The papers' recipes have no effort to lower, so their options are checked and `auto` stands in.
    """
    check_options, run_pipeline, trained = Options.__post_init__, recipes.run_pipeline, {}

    def with_little_effort(options):
        check_options(options)
        if options.recipe == "auto":
            object.__setattr__(options, "effort", min(options.effort, EFFORT))

    def once(recipe, labels, options, *rest):
        if options.recipe != "auto":
            return recipes.fit(labels, Options())
        key = labels.skeleton.names, options
        if key not in trained:
            trained[key] = run_pipeline(recipe, labels, options, *rest)
        return trained[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Options, "__post_init__", with_little_effort)
        patch.setattr(recipes, "run_pipeline", once)
        yield


@pytest.fixture(scope="module")
def originals(tmp_path_factory, quick_training):
    """A folder with the model and the video that the stand-ins are copies of."""
    folder = tmp_path_factory.mktemp("originals")
    pw.train(save_figures(folder, 8)).save(folder / "model")
    figure_film(folder / "video.mp4", 24, objects=2)
    return folder


@pytest.fixture
def stand_ins(originals, tmp_path, monkeypatch):
    """The examples' variables, and a function that makes an input from its name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    # A session trains in another process, where its audit would take four more real trainings.
    monkeypatch.setitem(pw.Session.__init__.__kwdefaults__, "audit", False)
    model, labels = pw.load(originals / "model"), save_figures(tmp_path / "photos", 5)
    save_figures(tmp_path / "photos", 2, seed=1)

    def make(name):
        path = Path(name)
        if path.exists():
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".partwise":
            shutil.copy(originals / "model", path)
        elif is_video(path):
            shutil.copy(originals / "video.mp4", path)
        elif is_image(path):
            write_image(path, pw.read_image(labels.images[0].source))
        elif is_label_file(path):
            pw.write_labels(labels, path)
        elif "video" in path.name:
            make(path / "trial.mp4")
        else:
            save_figures(path, 2, seed=2)

    make("videos")
    return {"pw": pw, "model": model, "labels": labels}, make


@contextmanager
def skipping_absent_extras():
    try:
        yield
    except pw.InputError as error:
        if extra := re.search(r"needs the '(\w+)' extra", str(error)):
            pytest.skip(f"needs the {extra[1]} extra")
        raise


def files_read(tree):
    """The strings in an example that name a file, other than those that it writes."""
    written = set()
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        written |= {keyword.value for keyword in call.keywords if keyword.arg in OUTPUTS}
        position = WRITTEN_ARGUMENT.get(ast.unparse(call.func).rpartition(".")[2])
        if position is not None:
            written |= set(call.args[position : position + 1])
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant))
    texts = (str(node.value) for node in constants if node not in written)
    return [text for text in texts if re.fullmatch(r"[\w/-]+\.[a-z]\w+", text)]


@pytest.mark.parametrize("code", PYTHON)
def test_a_python_example_runs(code, stand_ins):
    (variables, make), tree = stand_ins, ast.parse(code)
    if "scheduler=" in code:
        # It needs a cluster, so its calls are only matched with their signatures.
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            owner, _, name = ast.unparse(call.func).partition(".")
            if owner in variables:
                keywords = {keyword.arg: None for keyword in call.keywords}
                inspect.signature(getattr(variables[owner], name)).bind(*call.args, **keywords)
        return
    with skipping_absent_extras():
        for name in files_read(tree):
            make(name)
        exec(code, variables)


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_example_runs(line, stand_ins):
    _, name, *arguments = shlex.split(line, comments=True)
    given = get_command(app).commands[name].make_context(name, list(arguments)).params
    if name == "label" or given.get("scheduler"):
        # It needs a server or a cluster, so its options are only checked.
        chosen = {key: given[key] for key in DECLARED if given.get(key) is not None}
        parsers = {key: DECLARED[key][1].parse for key in chosen}
        Options(**{key: parsers[key](v) if parsers[key] else v for key, v in chosen.items()})
        return
    hints = get_type_hints(resolve_name(f"partwise.cli.{name}:{name}"))
    paths = [key for key, hint in hints.items() if Path in (hint, *get_args(hint))]
    with skipping_absent_extras():
        for value in (given[key] for key in paths if key not in OUTPUTS and given[key]):
            for path in value if isinstance(value, tuple | list) else [value]:
                stand_ins[1](path)
        assert not app([name, *arguments], standalone_mode=False)


def anchors(text):
    headings = re.findall(r"^#+ (.+)$", FENCE.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings_that_exist(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCE.sub("", PAGES[page])):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target.read_text(encoding="utf-8")), link


def test_the_readme_links_to_every_page():
    assert not [page for page in PAGES if page != "README.md" and page not in PAGES["README.md"]]


@pytest.mark.parametrize("page", PAGES)
def test_dotted_names_and_source_files_exist(page):
    prose = FENCE.sub("", PAGES[page])
    for name in re.findall(r"`(?:pw|partwise)\.([\w.]+)`", prose):
        resolve_name(f"partwise.{name}")
    for name in re.findall(r"`(\w+/[\w/]+\.py)`", prose):
        assert (ROOT / name).exists() or (ROOT / "src/partwise" / name).exists(), name


@pytest.mark.parametrize("heading", ["Functions", "Model", "Pose"])
def test_the_python_reference_gives_real_members_and_parameters(heading, stand_ins):
    model, labels = stand_ins[0]["model"], stand_ins[0]["labels"]
    owner = {"Functions": pw, "Model": model, "Pose": model.locate(labels.images[0].source)}
    section = PAGES["docs/python.md"].split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    members = re.findall(r"`(\w+)(?:\((.*?)\))?`", cells)
    assert members
    for name, parameters in members:
        member = getattr(owner[heading], name)
        for parameter in re.findall(r"(?:^|, )(\w+)", parameters):
            assert parameter in inspect.signature(member).parameters, name


def test_the_python_reference_names_everything_at_the_top_level():
    for name in pw.__all__:
        assert getattr(pw, name) and re.search(rf"[`.]{name}\b", PAGES["docs/python.md"]), name
