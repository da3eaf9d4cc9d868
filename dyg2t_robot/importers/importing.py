"""Reads, checks and writes each recording of a source. One that fails is skipped, with its reason."""

from collections.abc import Callable
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from statistics import median

from dyg2t_robot.console import progress, say
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.importers.checks import check
from dyg2t_robot.importers.formats import FORMATS
from dyg2t_robot.importers.outcomes import REPORT, Outcome, report, staged
from dyg2t_robot.importers.pictures import write_episode
from dyg2t_robot.importers.source import Found, Notes, Options, Recording
from dyg2t_robot.importers.track_files import write_track_file
from dyg2t_robot.parallel import Job, run_jobs
from dyg2t_robot.settings import Settings

_MAX_LISTED_RECORDINGS = 20


def import_recordings(source: Path, format: str, out: Path, settings: Settings, options: Options) -> None:
    layout = import_module(f"dyg2t_robot.importers.{FORMATS[format].module}")
    with reading(source):
        source.stat()
        found: Found = layout.find(source, options)
    if not found:
        raise BadInput(f"{source} holds no recording that --from {format} reads: {layout.EXPECTED}")
    outcomes = [Outcome(str(path)) for path in found]
    with staged(out) as folder:
        (dataset := Dataset(folder)).begin(format, None, settings, None)
        jobs = [
            _import(read, dataset.episode_folder(index), options, outcome)
            for index, (read, outcome) in enumerate(zip(found.values(), outcomes, strict=True))
        ]
        with progress("Converting", len(jobs)) as advance:
            run_jobs(jobs, advance)
        done = report(folder, {"source": str(source), "from": format} | asdict(options), outcomes)
    _summarise(out, done, len(outcomes))


def _import(read: Callable[[Notes], Recording], folder: Path, options: Options, outcome: Outcome) -> Job:
    notes = outcome.notes
    yield 0
    try:
        with reading(outcome.source):
            checked = check(read(notes), notes)
        if (recording := checked.recording).as_tracks:
            outcome.frames = write_track_file(folder := folder.with_suffix(".npz"), recording, options, notes)
            yield 1
        else:
            job = write_episode(folder, recording, checked.object_m, options.every, outcome.source, notes)
            outcome.frames = yield from job
    except BadInput as error:
        outcome.skipped = str(error)
        yield 1
        return
    outcome.written, outcome.group, outcome.share_in_masks = folder.name, recording.group, checked.shares
    outcome.world_from_source = recording.world_from_source.round(9).tolist()


def _summarise(out: Path, done: list[Outcome], found: int) -> None:
    say(f"Converted {len(done)} of {found} recordings, with {sum(one.frames for one in done)} frames.")
    for outcome in done[:_MAX_LISTED_RECORDINGS]:
        say(f"  {outcome.source} -> {outcome.written}")
    if len(done) > _MAX_LISTED_RECORDINGS:
        say(f"  {REPORT} lists the other {len(done) - _MAX_LISTED_RECORDINGS}.")
    if shares := [share for outcome in done for share in outcome.share_in_masks.values()]:
        say(f"Points inside the masks: median {median(shares):.0%}, lowest {min(shares):.0%}.")
    if len(done) > 1 and len({outcome.group or outcome.source for outcome in done}) == 1:
        say("All were cut from one episode, and `train` needs a second one to hold out.")
    if files := sum(str(outcome.written).endswith(".npz") for outcome in done):
        say(f"Track files in {out}, ready for `dyg2t-robot train`: {files}.")
    if files < len(done):
        say(f"Episodes of pictures in {out}, ready for `dyg2t-robot track`: {len(done) - files}.")
