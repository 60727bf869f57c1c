"""The tables of a scenario that describe the camera, the sensor, the labels and the dataset."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from oddspike.recording import MAX_SIDE_PX

MAX_CLIP_S = 86_400
MAX_CLIPS = 100_000


def repeated(n: int) -> BeforeValidator:
    """Lets one value stand for ``n`` equal ones."""

    def repeat(value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return (value,) * n
        if len(value) != n:
            raise ValueError(f"give one value, or a list of {n}")
        return value

    return BeforeValidator(repeat)


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("give the lower value first")
    return pair


ASCENDING = AfterValidator(_ascending)
LISTED = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
"""Lets one value stand for a list of it."""
Number = Annotated[float, Field(ge=-1e9, le=1e9)]
NonNegative = Annotated[float, Field(ge=0, le=1e9)]
Positive = Annotated[float, Field(gt=0, le=1e9)]
Share = Annotated[float, Field(ge=0, le=1)]
Vector = Annotated[tuple[Number, Number, Number], repeated(3)]
Extent = Annotated[tuple[NonNegative, NonNegative, NonNegative], repeated(3)]
Range = Annotated[tuple[Positive, Positive], repeated(2), ASCENDING]
ShareRange = Annotated[tuple[Share, Share], repeated(2), ASCENDING]
ZERO = (0.0, 0.0, 0.0)


class TomlTable(BaseModel):
    """A TOML table: immutable, and with no keys but its own."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Camera(TomlTable):
    """A pinhole camera. By default it is on the z axis, and sees 128 units of height at z = 0."""

    width: int = Field(default=128, ge=8, le=MAX_SIDE_PX)
    height: int = Field(default=128, ge=8, le=MAX_SIDE_PX)
    fov_deg: float = Field(default=70.0, ge=1, le=150)
    frame_us: int = Field(default=1000, ge=1, le=1_000_000)
    samples: Literal[1, 4, 8, 16] = 4
    position: Vector | None = None
    look_at: Vector = ZERO
    velocity: Vector = ZERO
    shake_deg: float = Field(default=0.0, ge=0, le=20)
    shake_hz: Positive = 4.0
    stereo_baseline: NonNegative = 0.0


class Light(TomlTable):
    direction: Vector = (0.4, -0.6, -0.7)
    ambient: Share = 0.45


class Fog(TomlTable):
    """Surfaces fade to the backdrop's brightness between two distances behind ``look_at``."""

    start: Number = 0.0
    length: Positive | None = None


class Backdrop(TomlTable):
    brightness: Share = 0.15
    texture: Share = 0.0
    texture_size: Positive = 12.0
    noise: Share = 0.0
    distance: Positive = 128.0


SENSOR_PRESETS = {
    "default": {
        "threshold_sd": 0.03,
        "cutoff_hz": 300.0,
        "refractory_us": 500.0,
        "leak_hz": 0.01,
        "shot_hz": 0.001,
        "hot_share": 0.0,
    },
    "clean": {
        "threshold_sd": 0.0,
        "cutoff_hz": 0.0,
        "refractory_us": 0.0,
        "leak_hz": 0.0,
        "shot_hz": 0.0,
        "hot_share": 0.0,
    },
    "noisy": {
        "threshold_sd": 0.05,
        "cutoff_hz": 30.0,
        "refractory_us": 500.0,
        "leak_hz": 0.1,
        "shot_hz": 5.0,
        "hot_share": 0.0005,
    },
}
NoiseRate = Annotated[float, Field(ge=0, le=1000)]


class Sensor(TomlTable):
    """The event sensor. A key that is left out takes the preset's value."""

    model: Literal["realistic", "frame-difference"] = "realistic"
    preset: Literal["default", "clean", "noisy"] = "default"
    threshold: float = Field(default=0.2, ge=0.01, le=5)
    threshold_sd: Share | None = None
    cutoff_hz: NonNegative | None = None
    refractory_us: NonNegative | None = None
    leak_hz: NoiseRate | None = None
    shot_hz: NoiseRate | None = None
    hot_share: Share | None = None
    hot_hz: NoiseRate = 200.0
    beta: Share = 0.0085

    def value(self, key: str) -> float:
        """A key's own value, or else the preset's."""
        own = getattr(self, key)
        return SENSOR_PRESETS[self.preset][key] if own is None else own


class Labels(TomlTable):
    rule: Literal["calibrated", "paper", "program"] = "calibrated"
    threshold: float = Field(default=0.01, ge=1e-100, lt=1)
    test: Literal["joint", "each"] = "joint"
    fuzziness: Share = 1.0
    dead_zone: Literal["calibrated", "paper"] = "calibrated"
    min_visible_px: int = Field(default=20, ge=1)


class Dataset(TomlTable):
    clip_s: float = Field(default=4.0, ge=1e-6, le=MAX_CLIP_S)
    train_s: NonNegative = 120.0
    train_clip_s: Annotated[float, Field(ge=1e-6, le=MAX_CLIP_S)] | None = None
    clips_per_kind: int = Field(default=12, ge=0, le=MAX_CLIPS)
    normal_clips: int = Field(default=24, ge=0, le=MAX_CLIPS)
    free_clips: Annotated[int, Field(ge=0, le=MAX_CLIPS)] | None = None


class Extras(TomlTable):
    """What to keep beside the events, and how often."""

    keep: tuple[
        Literal["frames", "masks", "ids", "depth", "boxes", "tracks", "p_view", "objects"], ...
    ] = ()
    every_us: int = Field(default=50_000, ge=1)
