"""Layers the settings: defaults, the object's preset, what a dataset stored, --config, --rig, then flags."""

import re
import reprlib
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import reduce
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from dyg2t_robot import calibrations
from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.rig_settings import RigSettings
from dyg2t_robot.settings import ModelSettings, Settings
from hardware.realsense.settings import is_recording

OBJECTS = ("rope", "cloth", "toy")
_CONFIGS = Path(str(files("dyg2t_robot.configs")))
_MAX_BYTES, _MAX_VALUES, _MAX_DEPTH = 1_000_000, 10_000, 30
# These are null until the data decides them.
_OPEN_SWITCHES = {
    name for name, field in ModelSettings.model_fields.items() if field.annotation == bool | None
}
_MAX_LENGTH_M = 2.5  # No arm or camera here works further away, so more is a slip of the unit.

Layer = dict[str, Any]


class _Loader(yaml.SafeLoader):
    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        indents = {blank for indent in re.findall(r"(?m)^([ \t]+)[^\s#]", self.buffer) for blank in indent}
        if len(indents) > 1:
            raise ValueError("it is indented with both tabs and spaces; use spaces alone")
        self.buffer = self.buffer.expandtabs(4)
        self._values, self._depth, self._sizes = 0, 0, dict[yaml.Node | None, int]()

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        """An alias counts as all that it stands for: a few lines of them can stand for billions."""
        before, is_alias = self._values, self.check_event(yaml.AliasEvent)
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
        node = super().compose_node(parent, index)
        self._depth -= 1
        self._values += self._sizes.get(node, _MAX_VALUES) if is_alias else 1
        self._sizes[node] = self._values - before
        if self._values > _MAX_VALUES:
            raise ValueError(f"it holds over {_MAX_VALUES:,} values, counting what its aliases stand for")
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """YAML would let a second `keep_out` silently replace the first."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: the key {key.value} stands twice")
            seen.add(key.value)
        return node

    def whole_number(self, node: yaml.ScalarNode) -> int | str:
        """YAML would read a serial number with a leading zero as octal."""
        octal = len(node.value) > 1 and node.value.startswith("0") and node.value.isdecimal()
        return node.value if octal else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.whole_number)
# PyYAML takes 1e3 for text, which no whole number's setting would accept.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[1-9]\d*(\.\d*)?[eE]\d$"), "123456789")


def load_settings(
    object: str = "rope",
    config: Path | None = None,
    rig: Path | None = None,
    stored: Layer | None = None,
    flags: Layer | None = None,
) -> Settings:
    """`config` is a YAML file, or the name of a shipped preset such as `paper`."""
    if object not in OBJECTS:
        raise BadInput(
            f"there is no preset for --object {object}; this release handles: {', '.join(OBJECTS)}"
        )
    shipped = (_read(_CONFIGS / f"{name}.yaml") for name in ("default-rig", "default", object))
    merged = reduce(_merge, [*shipped, stored or {}])
    if config is not None:
        config_path = _config_file(config)
        merged = _override(merged, _read(config_path), config_path)
    if merged["object"] in OBJECTS and merged["object"] != object and config is not None:
        raise BadInput(f"{config} is for --object {merged['object']}, not {object}")
    if rig is not None:
        rig_layer = _read(Path(rig))
        merged["rig"] = _override(merged["rig"], rig_layer, Path(rig))
        # The defaults describe the simulated cell, which a user who passes --rig does not expect.
        if not _has_values(rig_layer):
            raise BadInput(
                f"{rig} is empty: it sets no value. Write one with `doctor --write`, "
                "or omit --rig to use the simulated cell"
            )
    try:
        settings = Settings(**_merge(merged, flags or {}))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"] if not re.search(r"\[|^constrained-", str(part)))
        whole = isinstance(first["input"], dict) or first["type"] == "missing"
        value = "" if whole else f", not {reprlib.repr(first['input'])}"
        cause = first["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list in brackets")
        raise BadInput(f"bad setting{f' {key}' * bool(key)}: {cause}{value}") from None
    # A wall may reach any distance, but a box in millimetres would guard nothing.
    if far := [box for box in settings.rig.keep_out if max(*box.low, *-box.corners[1]) > _MAX_LENGTH_M]:
        raise BadInput(f"bad setting rig.keep_out: the box at {far[0].low} is far off; give it in metres")
    return settings if rig is None else settings.model_copy(update={"rig": _located(settings.rig, Path(rig))})


def _located(rig: RigSettings, file: Path) -> RigSettings:
    """Paths count from the rig file, and a real arm stands where its calibration found it."""
    cameras = {name: str(file.parent / s) if is_recording(s) else s for name, s in rig.cameras.items()}
    rig = rig.model_copy(update={"cameras": cameras, "calibration": str(file.parent / rig.calibration)})
    with suppress(BadInput):  # Whatever needs the calibration says that there is none.
        if rig.real:
            return rig.model_copy(update={"mount": calibrations.current(rig)[1].mount})
    return rig


def _config_file(config: Path) -> Path:
    presets = {path.stem: path for path in _CONFIGS.glob("*.yaml")}
    with reading(config):
        if (name := str(config)) in presets and not Path(config).is_file():
            return presets[name]
        if not Path(config).exists() and (close := get_close_matches(name, presets, n=1)):
            raise BadInput(f"{config} does not exist; did you mean the preset {close[0]}?")
    return Path(config)


def _read(path: Path) -> Layer:
    with reading(path), path.open("rb") as file:
        if len(content := file.read(_MAX_BYTES + 1)) > _MAX_BYTES:
            raise BadInput(f"{path} is over {_MAX_BYTES:,} bytes, too large to be settings")
        try:
            layer = yaml.load(content, _Loader)
        except yaml.reader.ReaderError as error:
            raise ValueError(f"it is not UTF-8 text at position {error.position}; save it as UTF-8") from None
        except yaml.MarkedYAMLError as error:
            marks = (error.context, error.context_mark), (error.problem, error.problem_mark)
            said = [f"line {mark.line + 1}: {text}" for text, mark in marks if text and mark]
            raise ValueError("; ".join(said)) from None
    if not isinstance(layer, dict | None):
        raise BadInput(f"{path} must hold `key: value` lines")
    return layer or {}


def _merge(base: Layer, layer: Layer) -> Layer:
    merged = dict(base)
    for key, value in layer.items():
        if isinstance(base.get(key), dict) and isinstance(value, dict):
            merged[key] = _merge(base[key], value)
        # A section whose lines are all commented out changes nothing.
        elif value is not None or not (isinstance(base.get(key), dict) or key == "keep_out"):
            merged[key] = value
    return merged


def _has_values(layer: Layer) -> bool:
    return any(
        _has_values(value) if isinstance(value, dict) else value is not None for value in layer.values()
    )


def _override(base: Layer, layer: Layer, path: Path) -> Layer:
    if fault := next(_faults(base, layer, "", _paths(base)), None):
        raise BadInput(f"{path}: {fault}")
    return _merge(base, layer)


def _paths(base: Layer) -> list[str]:
    inner = (
        f"{key}.{path}" for key, value in base.items() if isinstance(value, dict) for path in _paths(value)
    )
    return [*base, *inner]


def _faults(base: Layer, layer: Layer, prefix: str, paths: list[str]) -> Iterator[str]:
    """What the types in `Settings` would let through, or could not explain."""
    for key, value in layer.items():
        name, items = f"{prefix}{key}", value if isinstance(value, list) else [value]
        if key not in base:
            yield f"unknown setting {name:.80}; {_hint(f'{key!s:.80}', base, paths)}"
        elif isinstance(base[key], dict) and not isinstance(value, dict | None):
            yield f"{name} must hold `key: value` lines, not {reprlib.repr(value)}"
        elif (
            isinstance(base[key], dict) and base[key]
        ):  # An empty section, such as `cameras`, takes any names.
            yield from _faults(base[key], value or {}, f"{name}.", paths)
        elif key == "keep_out":
            for box in (box for box in items if isinstance(box, dict)):
                yield from _faults(base["fence"], box, f"{name}.", paths)
        elif not (isinstance(base[key], bool) or key in _OPEN_SWITCHES) and bool in map(type, items):
            yield f"{name} is no switch, so it cannot be true, false, yes, no, on or off"
        elif name.endswith(("_m", "workspace.low", "workspace.high", "fence.low", "fence.high")):
            lengths = (item for item in items if isinstance(item, int | float) and abs(item) > _MAX_LENGTH_M)
            yield from (f"{name} is in metres, at most {_MAX_LENGTH_M}, not {each}" for each in lengths)


def _hint(key: str, base: Layer, paths: list[str]) -> str:
    if key == "rig" and "fence" in paths:
        return "a --rig file holds its keys at the top, with no `rig:` above them"
    elsewhere = [path for path in paths if f".{path}".endswith(f".{key}")]
    close = get_close_matches(key, base, 1, 0.8) or elsewhere or get_close_matches(key, base, 1)
    return f"did you mean {' or '.join(close)}?" if close else f"the choices are {', '.join(base)}"
