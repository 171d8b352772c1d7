from pathlib import Path

import pytest
from numba.core import config

from partwise.support import compiled


def doubled(number):
    return 2 * number


@pytest.mark.parametrize("writable", [True, False])
def test_kernels_are_cached_at_home_if_not_beside_the_source(tmp_path, monkeypatch, writable):
    if not writable:
        (tmp_path / "__pycache__").touch()
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setattr(compiled, "__file__", str(tmp_path / "compiled.py"))
    monkeypatch.setattr(compiled, "_cache_folder", compiled._cache_folder.__wrapped__)
    monkeypatch.setattr(compiled.AppDirs, "user_cache_dir", str(tmp_path / "home"))
    kernel = compiled.kernel(doubled)
    assert kernel(2) == 4 and config.CACHE_DIR == ""
    assert Path(kernel.stats.cache_path).is_relative_to(tmp_path / "home") != writable
