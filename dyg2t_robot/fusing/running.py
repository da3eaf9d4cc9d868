"""A traced program as a differentiable torch function, spread over torch's number of threads."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from dyg2t_robot.fusing import machine
from dyg2t_robot.fusing.lanes import LANES
from dyg2t_robot.fusing.tracing import Program, trace
from dyg2t_robot.threads import in_parts

Table = Float[Tensor, "batch keys columns"]


class Fused:
    """Stands in for `function`, of tables and to tables. Make a new one whenever its weights change.

    `programs` keeps what was traced, for later ones of the same network.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], programs: dict[object, Program]) -> None:
        self._function, self._programs = function, programs
        self._traced: tuple[Program, Tensor] | None = None

    def __call__(self, *inputs: Table) -> Sequence[Table]:
        keeps = torch.is_grad_enabled()
        if self._traced is None:
            form = inputs[0].shape[1], tuple(each.shape[2] for each in inputs), keeps
            if (key := (self._function.__name__, form)) not in self._programs:
                self._programs[key] = trace(self._function, *form)
            program = self._programs[key]
            self._traced = program, torch.cat([weight.flatten() for weight in program.weights])
        program, weights = self._traced
        return _Run.apply(program, keeps, weights, torch.cat(inputs, -1)).split(
            program.outputs[:, 1].tolist(), -1
        )


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, program: Program, keeps: bool, weights: Tensor, table: Table) -> Table:
        blocks, floats = -(-len(table) // LANES), program.vectors * LANES
        result = table.new_empty(*table.shape[:2], int(program.outputs[:, 1].sum()))
        kept, flat = table.new_empty(blocks * keeps, floats).numpy(), weights.detach().numpy()
        tables = (table.detach().contiguous().numpy(), program.inputs), (result.numpy(), program.outputs)

        def run(first: int, end: int) -> None:
            memories = kept if keeps else table.new_empty(1, floats).numpy()
            machine.forward(program.instructions, flat, program.spacing_m, *tables, memories, first, end)

        in_parts(run, blocks)
        context.saved = program, flat, kept, table.shape
        return result

    @staticmethod
    def backward(context: Any, *d_results: Table) -> tuple[Tensor | None, ...]:
        (program, flat, kept, shape), d_result = context.saved, d_results[0].contiguous()
        # A sum for each block makes the result the same with any number of threads.
        d_weights, d_table = d_result.new_zeros(len(kept), len(flat)), d_result.new_empty(shape)
        tables = (d_table.numpy(), program.inputs), (d_result.numpy(), program.outputs)

        def run(first: int, end: int) -> None:
            d_memory = d_result.new_empty(kept.shape[1]).numpy()
            machine.backward(
                program.instructions, flat, d_weights.numpy(), *tables, kept, d_memory, first, end
            )

        in_parts(run, len(kept))
        return None, None, d_weights.sum(0), d_table
