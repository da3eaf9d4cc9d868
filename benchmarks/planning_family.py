"""The rope tasks again, on ropes of many lengths and thicknesses."""

from functools import partial
from pathlib import Path

from benchmarks import planning

measure = partial(planning.measure, config=Path("rope-family"))
