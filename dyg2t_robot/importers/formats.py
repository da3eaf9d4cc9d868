"""The layouts that `convert` reads. Each module has `find`, and says what it `EXPECTED`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    module: str
    object: str
    flags: tuple[str, ...] = ()  # those of its own
    fps: float = 30.0


FORMATS = {
    "gs-dynamics": Format("gs_dynamics", "rope", ("fps", "tool_length_m"), fps=15.0),
    "pgnd": Format("pgnd", "rope", ("tip_offset_m",)),
    "phystwin": Format("phystwin", "rope", ("hands",)),
    "dynamic-3d-gaussians": Format("dynamic_gaussians", "toy", ("fps", "units")),
    "spring-gaus": Format("spring_gaus", "toy"),
    "rgbd": Format("rgbd", "rope", ("fps",)),
}
