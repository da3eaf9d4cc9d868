"""Track files: points with fixed identities, and the tools that moved them."""

import hashlib
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from dyg2t_robot.console import say
from dyg2t_robot.episodes.lazy import Lazy
from dyg2t_robot.episodes.track_keys import Shape, flags, label, numbers
from dyg2t_robot.errors import BadInput, reading

TRACK_FILE = "tracks.npz"
_MIN_POINTS = 4
_MAX_EXTENT_M = 10.0
_MAX_STEP_S = 1000.0
_MAX_RADIUS_M = 0.5


@dataclass(frozen=True)
class Tracks:
    """A track file with its optional keys filled in. Metres and seconds."""

    name: str
    group: str
    points: Float[np.ndarray, "frames points 3"]
    valid: Bool[np.ndarray, "frames points"]
    times: Float[np.ndarray, " frames"]
    tools: Float[np.ndarray, "frames tools 3"]
    grasped: Bool[np.ndarray, "frames tools"]
    tool_radius: Float[np.ndarray, " tools"]  # 0 where unknown
    move: Int[np.ndarray, " frames"] | None
    given_rest: Float[np.ndarray, "points 3"] | None = None
    tool_wxyz: Float[np.ndarray, "frames tools 4"] | None = None

    @property
    def rest(self) -> Float[np.ndarray, "points 3"]:
        """The object with its parts clear of each other, such as a cloth spread flat."""
        return self.points[0] if self.given_rest is None else self.given_rest

    @classmethod
    def load(cls, path: Path, name: str) -> Self:
        with _opened(path) as file:
            tracks = cls.of(file, name)
            tracks._check()
            return tracks._with_whole_tools()

    @classmethod
    def of(cls, file: Mapping[str, Any], name: str) -> Self:
        """From the arrays of a track file."""
        points = numbers(file, "points", ("T", "N", 3))
        frames, count, _ = points.shape
        tools = numbers(file, "tools", (frames, "G", 3)) if "tools" in file else points[:, :0]
        finite, each_tool = np.isfinite(points), tools.shape[:2]
        valid = finite[..., 0] & finite[..., 1] & finite[..., 2]  # Far faster than `all` on a short axis.

        def given(key: str, read: Callable[..., np.ndarray], shape: Shape, default: Any = None) -> Any:
            return read(file, key, shape) if key in file else default

        move = numbers(file, "move", (frames,), float) if "move" in file else None
        return cls(
            name,
            f"group {label(file, 'group')}" if "group" in file else name,
            points,
            valid & given("valid", flags, valid.shape, True),
            numbers(file, "times", (frames,), float),
            tools,
            given("grasped", flags, each_tool, np.zeros(each_tool, bool)),
            given("tool_radius", numbers, each_tool[1:], np.zeros(each_tool[1], np.float32)),
            None if move is None else np.where(np.isfinite(move), move, -1).astype(int),
            given("rest", numbers, (count, 3)),
            given("tool_wxyz", numbers, (*each_tool, 4)),
        )

    def part(self, frames: slice) -> Self:
        """It keeps the whole's rest shape, if that has no gaps."""
        names = "points", "valid", "times", "tools", "grasped", "move", "tool_wxyz"
        parts = {name: part[frames] for name in names if (part := getattr(self, name)) is not None}
        return replace(self, given_rest=self.rest if self.valid[0].all() else self.given_rest, **parts)

    def _with_whole_tools(self) -> Self:
        """Drops tools that are never seen. A frame that lacks one of the others is a gap."""
        poses = self.tools if self.tool_wxyz is None else np.concatenate([self.tools, self.tool_wxyz], -1)
        known = np.isfinite(poses).all(-1)
        kept = np.isfinite(self.tools).all(-1).any(0)
        poses, known = poses[:, kept], known[:, kept]
        sizes = np.linalg.norm(poses[known][:, 3:], axis=-1)
        if self.tool_wxyz is not None and not (known.any(0).all() and np.allclose(sizes, 1, atol=0.1)):
            raise ValueError("`tool_wxyz` must hold unit quaternions")
        for wxyz, seen in zip(poses[..., 3:].swapaxes(0, 1), known.T, strict=True):
            # q and -q are one rotation, and only the nearer of the two can be interpolated.
            flips = np.cumsum(np.sum(wxyz[seen][1:] * wxyz[seen][:-1], -1) < 0)
            wxyz[np.flatnonzero(seen)[1:]] *= (1 - 2 * (flips % 2))[:, None]
        poses = bridged(poses, known, self.times)
        return replace(
            self,
            valid=self.valid & known.all(1)[:, None],
            tools=poses[..., :3],
            grasped=self.grasped[:, kept],
            tool_radius=self.tool_radius[kept],
            tool_wxyz=poses[..., 3:] if poses[..., 3:].size else None,
        )

    def _check(self) -> None:
        if not len(self.times) or self.points.shape[1] < _MIN_POINTS:
            raise ValueError(f"it needs a frame of at least {_MIN_POINTS} points")
        steps_s = np.diff(self.times, prepend=-np.inf)
        if not (rises := np.isfinite(self.times) & (steps_s > 0)).all():
            raise ValueError(f"`times` must rise from each frame to the next, unlike frame {rises.argmin()}")
        if len(steps_s) > 1 and (step_s := np.median(steps_s[1:])) >= _MAX_STEP_S:
            raise ValueError(f"its frames are {step_s:.0f} s apart; is `times` in micro- or nanoseconds?")
        if not ((self.tool_radius >= 0) & (self.tool_radius < _MAX_RADIUS_M)).all():
            raise ValueError(f"`tool_radius` is {self.tool_radius}; give metres, or 0 where it is unknown")
        seen_m = np.stack([axis_m[self.valid] for axis_m in self.points.transpose(2, 0, 1)])
        if np.isfinite(self.tools).any() and self.valid.any():
            apart_m = np.nanmin(np.linalg.norm(self.tools - seen_m.mean(1), axis=-1))
            if apart_m > _MAX_EXTENT_M:
                raise ValueError(f"its tools stay {apart_m:.0f} m from its points; are they in millimetres?")
        if self.given_rest is not None and not np.isfinite(self.given_rest).all():
            raise ValueError("`rest` has numbers that are not finite")
        if self.valid.any() and (extent_m := np.ptp(seen_m, axis=1).max()) > _MAX_EXTENT_M:
            raise ValueError(f"its points span {extent_m:.0f} m; are they in millimetres?")

    def fingerprint(self) -> str:
        """Recognises this recording wherever it is copied."""
        return hashlib.sha256(self.points.tobytes()).hexdigest()[:12]


def bridged(
    values: Float[np.ndarray, "frames items d"], known: Bool[np.ndarray, "frames items"], times: np.ndarray
) -> Float[np.ndarray, "frames items d"]:
    """With straight lines across what is not known."""
    values = values.copy()
    for item in np.flatnonzero(~known.all(0)):
        for column in values[:, item].T:
            column[:] = np.interp(times, times[known[:, item]], column[known[:, item]])
    return values


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Any]]:
    with reading(path), path.open("rb") as stream:
        # NumPy would take any other file for a pickle, and advise loading it unsafely.
        if not zipfile.is_zipfile(stream):
            raise ValueError("it is cut short, or numpy.savez did not write it")
        with np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
            yield file


def _is_stray(path: Path) -> bool:
    """Such as a calibration. A file with only one of the required keys is a track file with a fault."""
    with _opened(path) as file:
        if is_stray := "points" not in file and "times" not in file:
            say(f"Skipped {path}: it has no `points` and no `times`, only {', '.join(file) or 'nothing'}.")
    return is_stray


def load_tracks(folder: Path) -> list[Tracks]:
    """The tracks of a dataset's episodes, and any bare track files beside them."""
    return list(open_tracks(folder))


def open_tracks(folder: Path) -> Sequence[Tracks]:
    """As `load_tracks`, but a file is read each time it is asked for."""
    folder = Path(folder)
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder")
    files = (path for path in folder.glob("[!.]*") if path.suffix.lower() == ".npz" and not path.is_dir())
    bare = [path for path in files if path.name != "truth.npz" and not _is_stray(path)]
    paths = sorted([*bare, *folder.glob(f"[!.]*/{TRACK_FILE}")])
    if not paths:
        raise BadInput(
            f"{folder} holds no track files (.npz, with `points` and `times`); "
            "for recorded episodes, run `dyg2t-robot track` first"
        )
    return Lazy(lambda path: Tracks.load(path, path.relative_to(folder).as_posix()), paths)
