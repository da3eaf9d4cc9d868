"""Times a command in a process of its own. This file is also that process, so it imports little."""

import builtins
import json
import os
import sys
import time
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any

_POLL_S = 0.05


def timed(*arguments: object, core: int | None = None, **environment: str) -> dict[str, float]:
    """`call_seconds` are those of the Python function, less its imports. Memory includes workers."""
    import subprocess
    from contextlib import suppress
    from tempfile import NamedTemporaryFile

    import psutil

    with NamedTemporaryFile() as report:
        began_s, peak = time.perf_counter(), 0
        pinned = [] if core is None else ["taskset", "--cpu-list", str(core)]
        words = [*pinned, sys.executable, "-m", __name__, report.name, *map(str, arguments)]
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, env=os.environ | environment) as child:
            while child.returncode is None:
                with suppress(psutil.NoSuchProcess):
                    tree = [root := psutil.Process(child.pid), *root.children(recursive=True)]
                    peak = max(peak, sum(process.memory_info().rss for process in tree))
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_POLL_S)
        if child.returncode not in (0, 3):
            raise subprocess.CalledProcessError(child.returncode, words)
        found = {"seconds": time.perf_counter() - began_s} | json.load(report)
    return found | {"peak_mb": max(found["peak_mb"], peak / 2**20)}


class _ImportClock:
    """Stands in for `__import__`. Commands import most of what they need once they are called."""

    def __init__(self) -> None:
        self.seconds, self._importing, self._import = 0.0, False, builtins.__import__

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if self._importing:
            return self._import(*arguments, **options)
        self._importing, began_s = True, time.perf_counter()
        try:
            return self._import(*arguments, **options)
        finally:
            self._importing, self.seconds = False, self.seconds + time.perf_counter() - began_s


def _clocked(function: Callable[..., Any], report: dict[str, float]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        builtins.__import__ = imports = _ImportClock()
        began_s = time.perf_counter()
        # `view` would serve its page for ever.
        result = function(*arguments, **options | ({"wait": False} if "wait" in options else {}))
        report["call_seconds"] = time.perf_counter() - began_s - imports.seconds
        return result.close() if "wait" in options else result

    return call


def _main(path: str, name: str, *arguments: str) -> int:
    from dyg2t_robot.cli import run

    report: dict[str, float] = {}
    try:
        return run(_clocked(getattr(import_module(f"dyg2t_robot.{name}"), name), report), arguments)
    finally:
        # Polling can miss a short peak, and getrusage would count the parent's.
        peak_kb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        report |= {"cpu_seconds": sum(os.times()[:4]), "peak_mb": peak_kb / 1024}
        Path(path).write_text(json.dumps(report))


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
