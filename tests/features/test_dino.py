import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import partwise as pw
from partwise.features import devices, dino
from partwise.recipes.auto.plan import plan_dino
from partwise.support.errors import InputError
from partwise.tasks.demo.synthetic import draw_figures

needs_deep = pytest.mark.skipif(not dino.is_installed(), reason="needs the 'deep' extra")


@pytest.fixture(scope="module")
def deep_model_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("deep") / "deep.partwise"
    pw.train(draw_figures(12), features="deep", effort=0.12).save(path)
    return path


@needs_deep
def test_a_saved_deep_model_finds_figures_and_names_its_weights(deep_model_file):
    model = pw.load(deep_model_file)
    assert pw.evaluate(model, draw_figures(5, seed=1))["pck10"] > 75
    assert dino.BACKBONE in repr(model)
    assert dino.REVISION[:7] in repr(model)


@needs_deep
def test_without_the_extra_the_model_says_what_to_install(deep_model_file, monkeypatch):
    monkeypatch.setattr(dino, "is_installed", lambda: False)
    with pytest.raises(InputError, match=r"pip install .*\[deep\]"):
        pw.load(deep_model_file)


def test_asking_for_deep_features_without_the_extra(monkeypatch):
    monkeypatch.setattr(dino, "is_installed", lambda: False)
    with pytest.raises(InputError, match="'deep' extra"):
        pw.train(draw_figures(2), features="deep")


@needs_deep
def test_a_batch_and_a_local_folder_give_the_same_tokens(tmp_path):
    from huggingface_hub import hf_hub_download

    for name in ("config.json", "model.safetensors"):
        shutil.copy(hf_hub_download(dino.BACKBONE, name, revision=dino.REVISION), tmp_path)
    published, local = plan_dino(None), plan_dino(str(tmp_path))
    views = list(np.random.default_rng(0).integers(256, size=(2, 64, 96), dtype=np.uint8))
    assert local.fingerprint == published.fingerprint
    assert_allclose(local.tokens(views)[1], published.extract(views[1])[-1], atol=0.1)
    with pytest.raises(InputError, match="not those this model was trained with"):
        replace(local, fingerprint="other").extract(views[0])
    with pytest.raises(InputError, match="has no model"):
        plan_dino(str(tmp_path / "absent"))


@needs_deep
def test_bfloat16_barely_changes_the_tokens(monkeypatch):
    pixels, tokens = np.random.default_rng(0).integers(256, size=(32, 32), dtype=np.uint8), []
    for halved in (False, True):
        monkeypatch.setattr(devices, "has_bfloat16", lambda _, halved=halved: halved)
        tokens.append(plan_dino(None).extract(pixels)[-1].ravel())
    assert np.corrcoef(tokens)[0, 1] > 0.995
