import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file
from storage.make_version_1 import FOLDER

import partwise as pw
from partwise.detector.summary import Summary
from partwise.storage.records import checksum, from_records, to_records
from partwise.tasks.demo.synthetic import draw_figures


def rewritten(source, target, change):
    """A copy whose header and arrays ``change`` has edited, under a fresh checksum."""
    with safe_open(source, "numpy") as file:
        header = json.loads(file.metadata()["partwise"])
        arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    change(header, arrays)
    header["checksum"] = checksum(header["records"], arrays)
    save_file(arrays, target, {"partwise": json.dumps(header)})
    return target


def refusal(path):
    with pytest.raises(pw.InputError) as caught:
        pw.load(path)
    message = str(caught.value)
    assert path.name in message and "\n" not in message
    return message


def test_a_loaded_model_predicts_and_saves_the_same(figure_model, figure_model_file, tmp_path):
    loaded, image = pw.load(figure_model_file), draw_figures(1, 5).images[0].source
    before, after = figure_model.locate(image), loaded.locate(image)
    np.testing.assert_allclose(after.xy, before.xy, atol=1e-4)
    np.testing.assert_allclose(after.confidence, before.confidence, atol=1e-6)
    loaded.save(tmp_path / "again.partwise")
    assert (tmp_path / "again.partwise").read_bytes() == figure_model_file.read_bytes()


@pytest.mark.parametrize("name", ["auto", "patches-full", "limbs", "rectangles-linear-rbf"])
def test_a_fresh_process_loads_each_recipe_without_heavy_imports(name):
    code = (
        "import sys, partwise; partwise.load(sys.argv[1]);"
        "print(*{'torch', 'matplotlib', 'distributed', 'pandas'} & set(sys.modules))"
    )
    run = subprocess.run(
        [sys.executable, "-c", code, FOLDER / f"{name}.partwise"], capture_output=True
    )
    assert (run.returncode, run.stdout.strip()) == (0, b"")


def test_records_keep_odd_values_and_shared_objects():
    shared = Summary(objective=-np.inf, gap=np.float32(0.5))
    strided = np.arange(12).reshape(3, 4).T
    records, arrays = to_records(Summary(choices=(shared, [shared], strided)))
    first, (second,), array = from_records(json.loads(json.dumps(records)), arrays)[-1].choices
    assert first is second and first == shared
    assert np.array_equal(array, strided)
    with pytest.raises(TypeError, match="cannot be stored"):
        to_records(Summary(choices=(print,)))


@pytest.mark.parametrize("share", [0.001, 0.05, 0.5, 0.999])
def test_a_truncated_file_is_refused(figure_model_file, tmp_path, share):
    content = figure_model_file.read_bytes()
    (path := tmp_path / "cut.partwise").write_bytes(content[: max(int(len(content) * share), 40)])
    assert "cut short" in refusal(path)


def test_any_changed_byte_is_refused(figure_model_file, tmp_path):
    content, path = figure_model_file.read_bytes(), tmp_path / "flipped.partwise"
    for place in np.geomspace(1, len(content) - 1, 40).astype(int):
        path.write_bytes(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :])
        refusal(path)


def test_foreign_files_are_refused_and_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "pickled.partwise").write_bytes(pickle.dumps(Trap()))
    (tmp_path / "empty.partwise").touch()
    save_file({"w": np.ones(3)}, tmp_path / "network.partwise")
    for path in tmp_path.iterdir():
        assert "not a partwise model" in refusal(path)
    assert not (tmp_path / "ran").exists()
    assert "No such file" in refusal(tmp_path / "absent.partwise")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda header, _: header.update(version=99), "format version 99"),
        (lambda header, _: header["records"][0].update({"class": "os.system"}), "newer partwise"),
        (lambda header, _: header["records"][-1]["fields"].update(extra=1), "newer partwise"),
        (lambda header, _: header["records"].pop(), "damaged"),
        (lambda header, _: header["records"][-1]["fields"].pop("skeleton"), "damaged"),
        (
            lambda _, a: a.update({k: v[1:] for k, v in a.items() if "parts.weights" in k}),
            "damaged",
        ),
    ],
)
def test_newer_and_inconsistent_files(figure_model_file, tmp_path, change, words):
    assert words in refusal(rewritten(figure_model_file, tmp_path / "odd.partwise", change))


def test_saving_replaces_only_a_model(figure_model, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("precious")
    with pytest.raises(pw.InputError, match="not a model"):
        figure_model.save(labels)
    assert labels.read_text() == "precious"
    figure_model.save(tmp_path / "model.bin")
    pw.Model(replace(figure_model.detector, summary=Summary("new"))).save(tmp_path / "model.bin")
    assert pw.load(tmp_path / "model.bin").summary.recipe == "new"
