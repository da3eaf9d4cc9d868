import runpy
from pathlib import Path

import pytest

from dyg2t_robot.dynamics import kinds
from dyg2t_robot.errors import BadInput
from dyg2t_robot.evaluate import evaluate

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_does_what_it_says(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(kinds, "_registered", {})
    names = runpy.run_path(str(example), run_name="__main__")
    if "run" in names:
        assert names["run"].chamfer_mm[-1] < 0.8 * names["run"].chamfer_mm[0]
    else:
        assert names["scores"]["error_mm"] < 0.8 * names["scores"]["still_error_mm"]
    if kinds._registered:
        kinds._registered.clear()
        with pytest.raises(BadInput, match="registered or installed first"):
            evaluate(names["data"], str(names["model"]))
