import re
import shutil
import time
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from threading import Thread
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.visitors import chromium, visit
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.plan import plan
from hardware.mock import ScriptedArm

QUICK = "plan: {proposals: 60, modes: 2, samples_per_mode: 8}\nadapt: {steps: 0}\n"
MARKUP = "<img src=x onerror=alert(1)> *[a](b)* {c}"


@pytest.fixture(scope="session")
def stored(tmp_path_factory, target):
    """A run of one push, whose name and whose target's name look like markup. Tests must not change it."""
    folder = tmp_path_factory.mktemp("viewed")
    (config := folder / "quick.yaml").write_text(QUICK + "gaussians: {fit_steps: 10}")
    plan(shutil.copy(target, folder / f"{MARKUP}.ply"), max_moves=1, out=folder / MARKUP, config=config)
    return folder / MARKUP


@pytest.fixture(scope="session")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("install chromium")
    with chromium() as running:
        yield running


@pytest.fixture
def tab(browser):
    """It fails the test if a page throws, opens a dialog or asks another host for anything."""
    with browser.new_context(viewport={"width": 720, "height": 420}) as context:
        page, wrong, own = context.new_page(), [], re.compile(r"data:|blob:|file:|http://127\.0\.0\.1:")
        context.route(lambda url: not own.match(url), lambda route: (wrong.append(route), route.abort()))
        page.on("pageerror", lambda error: wrong.append(error))
        page.on("dialog", lambda dialog: (wrong.append(dialog), dialog.dismiss()))
        page.set_default_timeout(120_000)
        yield page
    assert not wrong


@pytest.fixture
def supervised(settings, target, tmp_path, config, capsys):
    """Runs `plan --view` on a thread. `arm` wraps the simulated one. Leaving presses Stop."""

    @contextmanager
    def start(arm=ScriptedArm, name="run", **options):
        rig, _ = open_cell(settings, np.random.default_rng(0))
        watched, outcome, said = replace(rig, arm=arm(rig.arm)), Future(), ""
        options |= {"out": tmp_path / name, "config": config(QUICK + "gaussians: {drive: none}")}

        def work():
            try:
                outcome.set_result(plan(target, view=True, devices=watched, **options))
            except Exception as error:
                outcome.set_exception(error)

        Thread(target=work, daemon=True).start()
        while not (address := re.search(r"http\S+", said := said + capsys.readouterr().out)):
            assert not outcome.done(), outcome.result()
            time.sleep(0.05)
        try:
            yield SimpleNamespace(address=address[0], rig=watched, bare_arm=rig.arm, outcome=outcome)
        finally:
            if not outcome.done():
                with visit(address[0]) as page:
                    page.set("Stop (Esc)")
                    outcome.exception(120)

    return start
