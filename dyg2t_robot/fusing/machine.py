"""Runs a list of instructions on one block of rows after another."""

import numpy as np
from jaxtyping import Float, Int

from dyg2t_robot.fusing import attention, layers
from dyg2t_robot.fusing.lanes import LANES, Pointer, ahead, floats_in, vectors_in
from hardware.jit import compile_kernel

LINEAR, RELU, ADD, NORM, GATE, DESCRIBE, ATTEND = range(7)
# Each row: the kind, the result's width, a count, where the weights begin; then where in memory the result,
# what it keeps for its gradient, and up to four arguments lie.
Instructions = Int[np.ndarray, "instructions 10"]
# Each row: a place in memory, and a width. The columns of a table of rows go there in this order.
Places = Int[np.ndarray, "tensors 2"]
Table = Float[np.ndarray, "batch keys columns"]
Memory = Float[np.ndarray, "blocks floats"]


@layers.inner_kernel
def _copy(table: Table, block: int, places: Places, memory: Pointer, inward: bool) -> None:
    keys, columns, first = table.shape[1], table.shape[2], 0
    rows = ahead(floats_in(table), block * LANES * keys * columns)
    lanes = min(LANES, len(table) - block * LANES)
    for index in range(len(places)):
        wide = places[index, 1]
        for key in range(keys):
            for lane in range(lanes):
                row = ahead(rows, (lane * keys + key) * columns + first)
                cells = ahead(memory, (places[index, 0] + key * wide) * LANES + lane)
                for c in range(wide):
                    if inward:
                        cells[c * LANES] = row[c]
                    else:
                        row[c] = cells[c * LANES]
        first += wide


@layers.inner_kernel
def _operands(memory: Pointer, row: np.ndarray) -> tuple[Pointer, ...]:
    y, kept = ahead(memory, row[4]), ahead(memory, row[5])
    return y, kept, ahead(memory, row[6]), ahead(memory, row[7]), ahead(memory, row[8]), ahead(memory, row[9])


@compile_kernel(nogil=True)
def forward(
    instructions: Instructions,
    all_weights: Float[np.ndarray, " weights"],
    spacing_m: float,
    inputs: tuple[Table, Places],
    outputs: tuple[Table, Places],
    memories: Memory,
    first: int,
    end: int,
) -> None:
    """Blocks `first` to `end`. One memory serves them all, unless each has its own."""
    keys = inputs[0].shape[1]
    for block in range(first, end):
        memory = memories[block % len(memories)]
        if (block + 1) * LANES > len(inputs[0]):  # Unused lanes must hold numbers.
            memory[: (inputs[1][-1, 0] + keys * inputs[1][-1, 1]) * LANES] = 0
        _copy(inputs[0], block, inputs[1], floats_in(memory), keys > 0)
        for row in instructions:
            kind, wide, count, weights = row[0], row[1], row[2], ahead(floats_in(all_weights), row[3])
            y, kept, a, b, c, d = _operands(vectors_in(memory), row)
            if kind == LINEAR:
                layers.linear(y, a, weights, keys, wide, count)
            elif kind == RELU:
                layers.relu(a, keys * wide)
            elif kind == ADD:
                layers.add(y, a, b, keys * wide)
            elif kind == NORM:
                layers.norm(y, a, kept, weights, keys, wide)
            elif kind == GATE:
                layers.gate(y, a, b, kept, weights, keys, wide)
            elif kind == DESCRIBE:
                attention.describe(y, a, b, keys, spacing_m)
            else:
                attention.attend(y, a, b, c, d, kept, weights, (keys, wide, count))
        _copy(outputs[0], block, outputs[1], floats_in(memory), keys < 0)


@compile_kernel(nogil=True)
def backward(
    instructions: Instructions,
    all_weights: Float[np.ndarray, " weights"],
    d_all_weights: Float[np.ndarray, "blocks weights"],
    d_inputs: tuple[Table, Places],
    d_outputs: tuple[Table, Places],
    memories: Memory,
    d_memory: Float[np.ndarray, " floats"],
    first: int,
    end: int,
) -> None:
    keys = d_inputs[0].shape[1]
    for block in range(first, end):
        d_memory[:] = 0
        _copy(d_outputs[0], block, d_outputs[1], floats_in(d_memory), keys > 0)
        for index in range(len(instructions) - 1, -1, -1):
            row = instructions[index]
            kind, wide, count = row[0], row[1], row[2]
            weights = ahead(floats_in(all_weights), row[3])
            d_weights = ahead(floats_in(d_all_weights[block]), row[3])
            _, kept, a, b, c, d = _operands(vectors_in(memories[block]), row)
            d_y, d_kept, d_a, d_b, d_c, d_d = _operands(vectors_in(d_memory), row)
            if kind == LINEAR:
                layers.linear_back(d_y, a, d_a, weights, d_weights, keys, wide, count)
            elif kind == RELU:
                layers.relu_back(a, d_a, keys * wide)
            elif kind == ADD:
                layers.add(d_a, d_a, d_y, keys * wide)
                layers.add(d_b, d_b, d_y, keys * wide)
            elif kind == NORM:
                layers.norm_back(d_y, a, d_a, kept, weights, d_weights, keys, wide)
            elif kind == GATE:
                layers.gate_back(d_y, a, b, d_a, d_b, kept, d_kept, weights, d_weights, keys, wide)
            elif kind == ATTEND:
                given, d_given = (a, b, c, d, kept), (d_a, d_b, d_c, d_d, d_kept)
                attention.attend_back(d_y, given, d_given, weights, d_weights, (keys, wide, count))
        _copy(d_inputs[0], block, d_inputs[1], floats_in(d_memory), keys < 0)
