"""The tables of a scenario that describe the groups of agents, their anomalies and actions."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from oddspike.simulator.description.settings import (
    ASCENDING,
    ZERO,
    Extent,
    NonNegative,
    Number,
    Positive,
    Range,
    Share,
    ShareRange,
    TomlTable,
    Vector,
    repeated,
)

MAX_AGENTS = 1024
Behaviour = Literal[
    "translation", "rotation", "scale", "initial_rotation", "initial_position", "surface_noise"
]
BEHAVIOURS: tuple[str, ...] = get_args(Behaviour)
Wall = Literal["left", "right", "bottom", "top", "far", "near"]
WALLS: tuple[str, ...] = get_args(Wall)
_Count = Annotated[int, Field(ge=0, le=MAX_AGENTS)]


def _all_or_no_walls(value: Any) -> Any:
    return WALLS if value is True else () if value is False else value


class Normal(TomlTable):
    """Three independent normal distributions: x, y and z."""

    mean: Vector = ZERO
    sd: Extent = ZERO


class CountedNormal(Normal):
    counted: Annotated[tuple[bool, bool, bool], repeated(3)] = (False, False, False)


class Scale(CountedNormal):
    mean: Vector = (1.0, 1.0, 1.0)


class Scalar(TomlTable):
    mean: Number = 0.0
    sd: NonNegative = 0.0


class CountedScalar(Scalar):
    counted: bool = False


class ObjectClass(TomlTable):
    """One shape's own distributions: its means add to the group's, and so do its variances."""

    weight: NonNegative = 1.0
    translation: Normal = Normal()
    rotation: Normal = Normal()
    scale: Normal = Normal()
    initial_rotation: Normal = Normal()
    initial_position: Normal = Normal()
    surface_noise: Scalar = Scalar()


class Group(TomlTable):
    count: Annotated[tuple[_Count, _Count], repeated(2), ASCENDING] = (4, 4)


class Objects(Group):
    """Rigid shapes with normally distributed behaviours."""

    shapes: tuple[str, ...] = Field(default=("cube", "sphere"), min_length=1)
    shading: Literal["natural", "flat", "smooth"] = "natural"
    size: Range = (12.0, 12.0)
    size_by: Literal["extent", "volume"] = "extent"
    brightness: ShareRange = (0.6, 1.0)
    spread: Extent = (50.0, 50.0, 0.0)
    bounce: Annotated[tuple[Wall, ...], BeforeValidator(_all_or_no_walls)] = ()
    translation: CountedNormal = CountedNormal()
    rotation: CountedNormal = CountedNormal()
    scale: Scale = Scale()
    initial_rotation: CountedNormal = CountedNormal()
    initial_position: CountedNormal = CountedNormal()
    surface_noise: CountedScalar = CountedScalar()
    classes: dict[str, ObjectClass] = Field(default_factory=dict)

    @property
    def counts_any(self) -> bool:
        return any(getattr(self, name).counted not in (False, (False,) * 3) for name in BEHAVIOURS)


class Traffic(Group):
    """Agents that move along x on the ground."""

    height: Range = (34.0, 38.0)
    speed: Range = (26.0, 34.0)
    rightward_share: Share = 0.5
    ground_y: Number = -18.0
    depth: Annotated[tuple[Number, Number], repeated(2), ASCENDING] = (-30.0, 30.0)


class Figures(Traffic):
    """People. With ``avoid`` they keep clear of each other; with ``startle`` they pass on alarm."""

    avoid: bool = False
    startle: Share = 0.0

    @property
    def reacts(self) -> bool:
        return self.avoid or self.startle > 0


class Vehicles(Traffic):
    height: Range = (28.0, 32.0)
    speed: Range = (55.0, 75.0)


class Anomaly(TomlTable):
    """How one agent of a group differs: for all its life, or for ``during_s`` in mid-life."""

    group: str | None = None
    during_s: Range | None = None
    speed: Number = 1.0
    turn_deg: Number = 0.0
    spin: Vector = ZERO
    scale: Positive = 1.0
    offset: Vector = ZERO
    shapes: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    joins: str | None = None
    outlier: Behaviour | Literal["any"] | None = None
    action: str | None = None
    replaced_by: str | None = None


class Key(TomlTable):
    """A figure's state at one time. What is left out stays as in the key before."""

    t_s: Annotated[float, Field(ge=0, le=600)]
    pace: Number | None = None
    cadence: NonNegative | None = None
    stride: NonNegative | None = None
    bounce: Number | None = None
    lift: Number | None = None
    turn: Number | None = None
    lean: Number | None = None
    spine: Number | None = None
    twist: Number | None = None
    neck: Number | None = None
    shoulders: Annotated[tuple[Number, Number], repeated(2)] | None = None
    arms_out: Annotated[tuple[Number, Number], repeated(2)] | None = None
    arms_in: Annotated[tuple[Number, Number], repeated(2)] | None = None
    elbows: Annotated[tuple[Number, Number], repeated(2)] | None = None
    hips: Annotated[tuple[Number, Number], repeated(2)] | None = None
    knees: Annotated[tuple[Number, Number], repeated(2)] | None = None


class Action(TomlTable):
    """A keyframe script. The figure blends into it from walking, and back again."""

    keys: tuple[Key, ...] = Field(min_length=1)
    recover_s: Annotated[float, Field(ge=0.01, le=60)] = 0.3
    partner: bool = False
