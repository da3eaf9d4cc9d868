"""What each setting may be. The values, and what they mean, are in `configs/`."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from dyg2t_robot.rig_settings import RigSections
from hardware.settings import Record
from hardware.sim.settings import CellSettings
from hardware.sweep import kind_of


class PushSettings(Record):
    height_m: PositiveFloat
    speed_m_s: PositiveFloat
    min_length_m: PositiveFloat
    max_length_m: PositiveFloat
    start_clearance_m: PositiveFloat
    breadth_m: PositiveFloat
    obstacle_clearance_m: PositiveFloat


class GraspSettings(Record):
    height_m: PositiveFloat
    depth_m: PositiveFloat
    speed_m_s: PositiveFloat
    lift_m: tuple[PositiveFloat, PositiveFloat]
    release_m: tuple[PositiveFloat, PositiveFloat]
    max_length_m: PositiveFloat


class DetectorFamily(Record):
    wording: str
    min_score: NonNegativeFloat


class PromptSettings(Record):
    detector: str
    segmenter: str
    max_candidates: PositiveInt
    weak_score_ratio: float = Field(gt=0, le=1)
    families: dict[str, DetectorFamily]


class MaskSettings(Record):
    use_depth: bool
    expect_clutter: bool
    by_colour: bool
    min_height_m: PositiveFloat
    link_margin_m: NonNegativeFloat
    tool_margin_m: NonNegativeFloat
    edge_jump_m: PositiveFloat
    voxel_m: float = Field(ge=0.0005, le=0.1)


class MeshSettings(Record):
    rounds: PositiveInt
    match_scale_m: PositiveFloat
    velocity_kept: float = Field(ge=0, le=1)
    sinking_m: NonNegativeFloat
    print_weight: NonNegativeFloat
    depth_weight: NonNegativeFloat
    stretch_weight: PositiveFloat
    bend_weight: NonNegativeFloat
    stay_weight: PositiveFloat
    pin_weight: NonNegativeFloat


class TrackSettings(Record):
    body: Literal["chain", "sheet", "solid"]
    mesh: MeshSettings
    points: int = Field(ge=10, le=100_000)
    node_spacing_m: float = Field(ge=0.003, le=0.05)
    match_scales_m: tuple[PositiveFloat, ...] = Field(min_length=1)
    velocity_kept: float = Field(ge=0, le=1)
    length_weight: PositiveFloat
    bend_weight: PositiveFloat
    height_weight: PositiveFloat
    min_confidence: float = Field(ge=0, le=1)


class TermWeights(Record):
    image: NonNegativeFloat
    mask: NonNegativeFloat
    depth: NonNegativeFloat
    background: NonNegativeFloat
    rigidity: NonNegativeFloat
    rotation: NonNegativeFloat
    isometry: NonNegativeFloat


class GaussianSettings(Record):
    drive: Literal["nodes", "free", "none"]
    spacing_m: float = Field(ge=0.0005)
    max_count: int = Field(ge=100, le=1_000_000)
    fit_steps: int = Field(ge=2)
    densify_every: PositiveInt
    min_opacity: float = Field(ge=0, lt=1)
    node_steps: int = Field(ge=0)
    follow_steps: int = Field(ge=0)
    field_steps: PositiveInt
    rate: PositiveFloat
    views: Literal["all", "one"]
    freeze_appearance: bool
    neighbours: PositiveInt
    pixel_mean: Literal["object", "image"]
    ssim_share: float = Field(ge=0, le=1)
    weights: TermWeights


class ModelSettings(Record):
    key_spacing_m: float = Field(ge=1e-5)
    key_counts: tuple[Annotated[int, Field(ge=3)], Annotated[int, Field(le=256)]]
    key_points: Literal["centroid", "farthest"]
    step_by: Literal["auto", "travel", "time"]
    step_m: float = Field(ge=0.0005)
    step_s: Annotated[float, Field(ge=1e-5)] | None
    frame: Literal["tool", "world"]
    width: int = Field(ge=4, le=4096)
    heads: PositiveInt
    layers: int = Field(ge=1, le=64)
    patch_points: int = Field(ge=1, le=1024)
    patches: Literal["first_frame", "every_frame", "none"]
    pos_diff: bool
    position_aware: bool
    temporal: Literal["attention", "concatenate", "lstm", "mean", "max", "none"]
    align_to: Literal["oldest", "middle", "newest", "none"]
    transformer: bool
    graph: Literal["all_pairs", "neighbours"]
    neighbours: PositiveInt
    edge_radius_m: PositiveFloat
    edges: Literal["geometry", "binary"]
    feed_forward: bool
    skinning: Literal["local", "inverse_distance"]
    link_spacings: float = Field(ge=1)
    senses_contact: bool
    senses_grasp: bool
    senses_turns: bool
    inertia: bool | None
    bounces: bool | None
    uncertainty: bool

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of heads {self.heads}")
        if self.key_counts[0] > self.key_counts[1]:
            raise ValueError("key_counts must be the fewest and then the most")
        return self


class TrainSettings(Record):
    steps: PositiveInt
    batch: int = Field(ge=1, le=100_000)
    optimiser: Literal["muon", "adam"]
    learning_rate: PositiveFloat
    rollout_steps: int = Field(ge=1, le=1000)
    loss: Literal["distance", "squared"]
    held_out_share: float = Field(gt=0, lt=1)
    spacing_spread: float = Field(ge=0, lt=0.7)
    mirror: bool
    samplings: int = Field(ge=1, le=1000)
    weight_decay: NonNegativeFloat
    size_spread: float = Field(ge=0, lt=0.5)
    jitter_m: NonNegativeFloat
    noise_m: NonNegativeFloat
    outliers: Literal["neighbours", "median_deviation", "keep"]
    smoothing_passes: int = Field(ge=0, le=1000)


class PlanSettings(Record):
    max_moves: PositiveInt
    tolerance_m: NonNegativeFloat
    patience: PositiveInt
    pose_tolerance_m: PositiveFloat | None
    horizon: int = Field(ge=1, le=5)
    max_horizon: int = Field(ge=1, le=5)
    enough_gain: float = Field(ge=0, le=1)
    caution: NonNegativeFloat
    proposals: int = Field(ge=1, le=100_000)
    modes: int = Field(ge=1, le=1000)
    samples_per_mode: int = Field(ge=1, le=100_000)
    noise_m: tuple[PositiveFloat, ...]
    temperature_m: PositiveFloat
    correspondence_weight: NonNegativeFloat
    turn_weight: NonNegativeFloat


class AdaptSettings(Record):
    steps: int = Field(ge=0)
    seconds: PositiveFloat
    learning_rate: PositiveFloat


class Settings(RigSections):
    object: str
    sim: CellSettings
    push: PushSettings
    grasp: GraspSettings
    masks: MaskSettings
    prompt: PromptSettings
    track: TrackSettings
    gaussians: GaussianSettings
    model: ModelSettings
    train: TrainSettings
    plan: PlanSettings
    adapt: AdaptSettings

    @property
    def move_kind(self) -> str:
        return kind_of(self.rig.tool)

    @property
    def stroke(self) -> PushSettings | GraspSettings:
        """The settings of the move that the mounted tool makes."""
        return self.grasp if self.move_kind == "grasp" else self.push

    def for_planning(self) -> Self:
        """Only a rope's Gaussians steer its tracks, so no others are fitted."""
        return self if self.track.body == "chain" else self.without_gaussians()

    def without_gaussians(self) -> Self:
        """For commands that need only to know roughly where the object is."""
        return self.model_copy(update={"gaussians": self.gaussians.model_copy(update={"drive": "none"})})

    @model_validator(mode="after")
    def _moves_fit_the_rig(self) -> Self:
        kind, rig = self.move_kind, self.rig
        if self.push.min_length_m > self.push.max_length_m:
            raise ValueError("push.min_length_m is above push.max_length_m")
        if self.stroke.speed_m_s > rig.max_speed_m_s:
            raise ValueError(f"{kind}.speed_m_s is above rig.max_speed_m_s ({rig.max_speed_m_s})")
        if not rig.fence.low[2] <= self.stroke.height_m < rig.travel_height_m:
            raise ValueError(f"{kind}.height_m must be between the fence's floor and rig.travel_height_m")
        return self
