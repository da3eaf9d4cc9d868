"""Turns torch code into instructions, by running it on stand-ins that record what is done with them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from dyg2t_robot.fusing import machine
from dyg2t_robot.fusing.attention import EDGE


@dataclass(frozen=True)
class Program:
    instructions: machine.Instructions
    weights: list[Tensor]
    spacing_m: float
    inputs: machine.Places
    outputs: machine.Places
    vectors: int  # of memory


@dataclass
class _Record:
    keys: int
    steps: list[tuple[int, int, int, list["_Slot"]]] = field(default_factory=list)
    weights: dict[Tensor, int] = field(default_factory=dict)
    floats: int = 0
    spacing_m: float = 0.0

    def add(
        self,
        kind: int,
        width: int,
        *arguments: "_Slot",
        weights: Sequence[Tensor] = (),
        count: int = 0,
        kept: int = 0,
    ) -> "_Slot":
        for weight in (weight for weight in weights if weight not in self.weights):
            self.weights[weight], self.floats = self.floats, self.floats + weight.numel()
        result = arguments[0] if kind == machine.RELU else _Slot(self, width)
        first = self.weights[weights[0]] if weights else 0
        self.steps.append((kind, count, first, [result, _Slot(self, kept), *arguments]))
        return result


@dataclass(eq=False)
class _Slot:
    """Stands for a tensor of shape (batch, keys, width)."""

    record: _Record
    width: int

    def __add__(self, other: "_Slot") -> "_Slot":
        return self.record.add(machine.ADD, self.width, self, other)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, arguments: Any, options: Any = None) -> "_Slot":
        x, *rest = arguments
        add, width, keys = x.record.add, x.width, x.record.keys
        match function.__name__:
            case "linear":
                return add(machine.LINEAR, len(rest[0]), x, weights=rest, count=width)
            case "relu" if options["inplace"]:
                return add(machine.RELU, width, x)
            case "layer_norm":
                return add(machine.NORM, width, x, weights=(options["weight"], options["bias"]), kept=2)
            case "gated":
                return add(machine.GATE, width, x, rest[0], weights=rest[1:], kept=1)
            case "describe_pairs":
                x.record.spacing_m = rest[1].key_spacing_m
                return add(machine.DESCRIBE, keys * EDGE, x, rest[0])
            case "attend":
                *others, weight, heads = rest
                kept = heads * (keys + 2 * EDGE)
                return add(machine.ATTEND, width, x, *others, weights=[weight], count=heads, kept=kept)
        raise NotImplementedError(f"there is no kernel for {function.__name__}")


def trace(function: Callable[..., Sequence[Any]], keys: int, widths: Sequence[int], keeps: bool) -> Program:
    """If it `keeps` every result, for the gradient, no memory is used twice."""
    record = _Record(keys)
    inputs = [_Slot(record, width) for width in widths]
    outputs = function(*inputs)
    last_use = {slot: index for index, (*_, slots) in enumerate(record.steps) for slot in slots}
    places: dict[_Slot, int] = {}
    free, end = defaultdict[int, list[int]](list), 0

    def place(slot: _Slot) -> int:
        nonlocal end
        if slot not in places and free[slot.width]:
            places[slot] = free[slot.width].pop()
        elif slot not in places:
            places[slot], end = end, end + keys * slot.width
        return places[slot]

    given = np.array([(place(slot), slot.width) for slot in inputs])
    instructions = np.zeros((len(record.steps), 10), int)
    for index, (kind, count, first, slots) in enumerate(record.steps):
        instructions[index, : 4 + len(slots)] = kind, slots[0].width, count, first, *map(place, slots)
        for slot in dict.fromkeys(slots):
            if not keeps and last_use[slot] == index and slot not in outputs:
                free[slot.width].append(places[slot])
    made = np.array([(places[slot], slot.width) for slot in outputs])
    return Program(instructions, list(record.weights), record.spacing_m, given, made, end)
