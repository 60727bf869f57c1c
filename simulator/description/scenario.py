"""All that the simulator needs. With its seed, a scenario fixes every event."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from pydantic import Field, model_validator

from oddspike.errors import unknown_choice
from oddspike.simulator.description.actions import built_in_actions
from oddspike.simulator.description.groups import (
    MAX_AGENTS,
    Action,
    Anomaly,
    Figures,
    Group,
    Objects,
    Vehicles,
)
from oddspike.simulator.description.settings import (
    LISTED,
    MAX_CLIPS,
    Backdrop,
    Camera,
    Dataset,
    Extras,
    Fog,
    Labels,
    Light,
    Sensor,
    TomlTable,
)
from oddspike.simulator.geometry.shapes import SHAPES

MAX_NOISE_HZ = 50_000_000
NORMAL, FREE = "normal", "free"
"""The kinds of clip with no scripted anomaly. In a free clip, chance may bring statistical ones."""

_ANOMALY_KEYS = {
    Objects: set(Anomaly.model_fields) - {"action"},
    Figures: {"group", "replaced_by", "action"},
    Vehicles: {"group", "replaced_by", "speed", "scale"},
}


Variants = Annotated[tuple[Anomaly, ...], Field(min_length=1), LISTED]


class Scenario(TomlTable):
    """A scene, its camera and sensor, its anomalies, and how much of it to record."""

    name: str = "scenario"
    seed: int = Field(default=0, ge=0)
    speed: float = Field(default=1.0, ge=1e-3, le=1e3)
    """How fast the whole scene plays."""
    camera: Camera = Camera()
    light: Light = Light()
    fog: Fog = Fog()
    backdrop: Backdrop = Backdrop()
    sensor: Sensor = Sensor()
    labels: Labels = Labels()
    dataset: Dataset = Dataset()
    extras: Extras = Extras()
    meshes: dict[str, Path] = Field(default_factory=dict)
    objects: dict[str, Objects] = Field(default_factory=dict)
    figures: dict[str, Figures] = Field(default_factory=dict)
    vehicles: dict[str, Vehicles] = Field(default_factory=dict)
    actions: dict[str, Action] = Field(default_factory=dict)
    anomalies: dict[str, Variants] = Field(default_factory=dict)
    """A kind with several variants takes them in turn."""

    @property
    def groups(self) -> dict[str, Group]:
        return {**self.objects, **self.figures, **self.vehicles}

    @property
    def shape_names(self) -> list[str]:
        return [*SHAPES, *self.meshes]

    @property
    def class_names(self) -> list[str]:
        """A name's index in this list is its class id."""
        return [*SHAPES, "figure", "vehicle", *self.meshes]

    def action(self, name: str) -> Action:
        return self.actions.get(name) or built_in_actions()[name]

    def host_group(self, anomaly: Anomaly) -> str:
        """The group in which an anomaly replaces one agent."""
        return anomaly.group or next(iter(self.groups))

    @model_validator(mode="after")
    def _check(self) -> "Scenario":
        self._check_sizes()
        self._check_geometry()
        for name, path in self.meshes.items():
            if self.class_names.count(name) > 1:
                raise ValueError(f"meshes.{name}: a built-in class has this name. Choose another")
            if not path.is_file():
                raise ValueError(f"meshes.{name}: {path} is not a file. Correct the path")
        for name, group in self.objects.items():
            self._check_objects(f"objects.{name}", group)
        for name, action in self.actions.items():
            times = [key.t_s for key in action.keys]
            if times != sorted(set(times)):
                raise ValueError(f"actions.{name}.keys: each t_s must be later than the last")
        for kind, variants in self.anomalies.items():
            if not re.fullmatch(r"\w[\w-]{0,63}", kind) or kind.lower() in (NORMAL, FREE):
                raise ValueError(
                    f"anomalies.{kind}: name a kind with letters, digits and hyphens, "
                    f"and not {NORMAL!r} or {FREE!r}"
                )
            for anomaly in variants:
                self._check_anomaly(f"anomalies.{kind}", anomaly)
        return self

    def _check_sizes(self) -> None:
        if not self.groups:
            raise ValueError("add a group, such as [objects.belt] or [figures.people]")
        if len(self.groups) < len(self.objects) + len(self.figures) + len(self.vehicles):
            raise ValueError("objects, figures and vehicles must have different group names")
        if sum(group.count[1] for group in self.groups.values()) > MAX_AGENTS:
            raise ValueError(f"count: a scene holds at most {MAX_AGENTS} agents in all")
        dataset, sensor = self.dataset, self.sensor
        noise_hz = sum(map(sensor.value, ("leak_hz", "shot_hz")))
        noise_hz += sensor.value("hot_share") * sensor.hot_hz
        if noise_hz * self.camera.width * self.camera.height > MAX_NOISE_HZ:
            raise ValueError(
                f"sensor: the noise is over {MAX_NOISE_HZ:,} events a second. Lower it"
            )
        n_train = dataset.train_s / (dataset.train_clip_s or dataset.clip_s)
        if max(n_train, dataset.clips_per_kind * len(self.anomalies)) > MAX_CLIPS:
            raise ValueError(f"dataset: a split holds at most {MAX_CLIPS} clips; use longer ones")

    def _check_geometry(self) -> None:
        position, target = self.camera.position, self.camera.look_at
        if position is not None and position == target:
            raise ValueError("camera.position: the camera cannot stand at its look_at")
        if not any(self.light.direction):
            raise ValueError("light.direction: give a direction that is not zero")

    def _check_objects(self, key_path: str, group: Objects) -> None:
        _require(f"{key_path}.shapes", "shape", group.shapes, self.shape_names)
        _require(f"{key_path}.classes", "shape of this group", group.classes, group.shapes)
        if all(name in group.classes and not group.classes[name].weight for name in group.shapes):
            raise ValueError(f"{key_path}.classes: give some shape a weight above 0")

    def _check_anomaly(self, key_path: str, anomaly: Anomaly) -> None:
        _require(f"{key_path}.group", "group", [anomaly.group], self.groups)
        _require(f"{key_path}.replaced_by", "group", [anomaly.replaced_by], self.groups)
        _require(f"{key_path}.joins", "group of objects", [anomaly.joins], self.objects)
        _require(f"{key_path}.shapes", "shape", anomaly.shapes or (), self.shape_names)
        _require(
            f"{key_path}.action", "action", [anomaly.action], built_in_actions() | self.actions
        )
        name = anomaly.replaced_by or self.host_group(anomaly)
        group, given = self.groups[name], set(anomaly.model_dump(exclude_defaults=True))
        if foreign := sorted(given - _ANOMALY_KEYS[type(group)]):
            raise ValueError(
                f"{key_path}.{foreign[0]}: this does not apply to {name!r}, "
                f"a group of {type(group).__name__.lower()}"
            )
        if not given - {"group", "during_s"}:
            raise ValueError(f"{key_path}: say how the agent differs, as in speed = 2")
        if anomaly.during_s and given & {"outlier", "replaced_by"}:
            raise ValueError(f"{key_path}.during_s: an outlier or a replacement lasts all its life")
        if anomaly.during_s and set(anomaly.shapes or ()) - set(getattr(group, "shapes", ())):
            raise ValueError(f"{key_path}.during_s: a foreign shape lasts all the agent's life")
        if anomaly.outlier not in (None, "any") and self.labels.test != "each":
            raise ValueError(f'{key_path}.outlier: set labels.test = "each", or outlier = "any"')
        if anomaly.joins and not anomaly.during_s:
            raise ValueError(f"{key_path}.joins: add during_s, the time that the change takes")


def _require(key_path: str, what: str, names: Iterable[str | None], choices: Iterable[str]) -> None:
    for name in names:
        if name is not None and name not in choices:
            raise ValueError(f"{key_path}: {unknown_choice(what, name, choices)}")
