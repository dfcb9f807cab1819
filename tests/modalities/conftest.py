import pytest

import labapp
from tests.modalities.cases import CASES


@pytest.fixture(scope="session", params=CASES)
def case(request, tmp_path_factory):
    """With its `dataset` and its default `result`. Read only."""
    folder = tmp_path_factory.mktemp("case")
    made = CASES[request.param](folder)
    made.name = request.param
    made.dataset = made.make(folder / "run.h5")
    made.result = labapp.reconstruct(made.dataset, folder / "result.h5", **made.options)
    return made
