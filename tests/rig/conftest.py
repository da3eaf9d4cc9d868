from contextlib import ExitStack
from functools import partial

import pytest

from tests.rig.bench import connect_bench
from tests.rig.lab import Lab


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path) as made:
        yield made


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield partial(connect_bench, stack)
