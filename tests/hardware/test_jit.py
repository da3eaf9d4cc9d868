import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = {
    "limits": "LIMIT = 1\n",
    "callee": """from hardware.jit import compile_kernel
from jit_example.limits import (
    LIMIT,
)

@compile_kernel()
def add_limit(value):
    return value + LIMIT
""",
    "caller": """from hardware.jit import compile_kernel
from jit_example import callee

@compile_kernel()
def call_kernel():
    return callee.add_limit(10)
""",
}


@pytest.fixture
def package_directory(tmp_path):
    (directory := tmp_path / "jit_example").mkdir()
    for name, source in SOURCES.items():
        (directory / f"{name}.py").write_text(source)
    return directory


def run_kernel(package_directory):
    """Return the result and the cache hit count of a call in a new interpreter."""
    code = (
        f"import sys; sys.path.append({str(package_directory.parent)!r});"
        "from jit_example.caller import call_kernel as kernel;"
        "print(kernel(), kernel.stats.cache_hits.total())"
    )
    output = subprocess.check_output([sys.executable, "-B", "-c", code], cwd=ROOT, timeout=120)
    return tuple(map(int, output.split()))


def test_compile_kernel_reuses_cache_until_transitive_import_changes(package_directory):
    assert run_kernel(package_directory) == (11, 0)
    assert run_kernel(package_directory) == (11, 1)
    (package_directory / "limits.py").write_text("LIMIT = 2\n")
    assert run_kernel(package_directory) == (12, 0)


def test_sources_cache_kernels_only_through_compile_kernel():
    # `planners` may not import `hardware`, and its one kernel calls no other.
    packages = ("calibration", "dyg2t_robot", "hardware")
    paths = [path for name in packages for path in (ROOT / name).rglob("*.py")]
    assert [path.name for path in paths if "cache=True" in path.read_text()] == ["jit.py"]
