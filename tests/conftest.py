from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and sample files beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the real data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def figure_model():
    """A quickly trained model of the figures in `partwise.tasks.demo.synthetic`."""
    import partwise
    from partwise.tasks.demo.synthetic import draw_figures

    return partwise.train(draw_figures(20), effort=0.1)


@pytest.fixture(scope="session")
def figure_model_file(figure_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "figure.partwise"
    figure_model.save(path)
    return path
