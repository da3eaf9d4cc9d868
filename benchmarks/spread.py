"""Where the benchmarks' episodes and trials run. `python -m benchmarks` sets it from its flags."""

from contextvars import ContextVar

from dyg2t_robot.workers.spread import Spread

SPREAD = ContextVar("spread", default=Spread())  # noqa: B039 (it is frozen)
