"""Clips of one shape each, for training classifiers."""

from collections.abc import Sequence
from pathlib import Path

from oddspike.errors import OddspikeError
from oddspike.lazy import LazySequence
from oddspike.recording import Recording
from oddspike.simulator.clips import Clip
from oddspike.simulator.description.loading import Overrides, load_scenario
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.recorder import record


def shape_clips(
    per_class: int,
    split: str = "train",
    overrides: Overrides | None = None,
    scenario: Scenario | Path | str = "shapes",
) -> Sequence[tuple[Recording, int]]:
    """Pairs of a clip and its class id, simulated on access. The classes alternate.

    Args:
        per_class: the number of clips of each shape.
        split: ``train``, ``val`` or ``test``; each has clips of its own.
        overrides: changes to the scenario, as for ``load_scenario``.
        scenario: one with a single group of objects, whose shapes are the classes.
    """
    scene = load_scenario(scenario, overrides)
    if len(scene.groups) != 1 or not scene.objects:
        raise OddspikeError(f"{scene.name}: clips of one shape need a single group of objects.")
    ((name, group),) = scene.objects.items()

    def clip(index: int) -> tuple[Recording, int]:
        shape = group.shapes[index % len(group.shapes)]
        only = scene.model_copy(
            update={"objects": {name: group.model_copy(update={"shapes": (shape,)})}}
        )
        return record(only, Clip(index=index, split=split)), scene.class_names.index(shape)

    return LazySequence(per_class * len(group.shapes), clip)
