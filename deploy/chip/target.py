"""A chip as data. The built-in ones are the files in ``targets``."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from oddspike.errors import OddspikeError, unknown_choice
from oddspike.toml import read_toml

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("targets/*.toml"))}

Amount = Annotated[float, Field(ge=0, le=1e12)]
Count = Annotated[int, Field(gt=0, le=10**12)]


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Cost(_Data):
    pj: Amount
    ns: Amount


class Costs(_Data):
    """One source's figures for each thing that a chip does."""

    source: str
    conv_synapse: Cost
    dense_synapse: Cost
    idle_neuron: Cost
    active_neuron: Cost
    spike: Cost
    message: Cost
    """A spike's trip to one core."""
    barrier_ns: Amount
    static_mw: Amount


class Target(_Data):
    """A chip's limits and, where they are known, its costs."""

    name: str
    source: str = "the user's description"
    cores: Count
    neurons_per_core: Count
    memory_bytes_per_core: Count
    synapse_memory_share: Annotated[float, Field(gt=0, le=1)] | None = None
    """The part of a core's memory that synapses may take."""
    axons_in_per_core: Count | None = None
    axons_out_per_core: Count | None = None
    neuron_kinds_per_core: Count | None = None
    """How many different sets of decays and threshold a core's neurons may have."""
    partition: Literal["even", "halves"] = "even"
    """How a layer with several positions is cut: into any equal boxes, or by repeated halving."""
    synapse_bytes: Amount = 3
    """For each non-zero synapse that is stored by itself."""
    kernel_weight_bytes: Amount | None = None
    """For each weight of a shared kernel, zero or not. By default it is stored as a synapse is."""
    neuron_bytes: Amount = 0
    delay_bytes: Amount = 0
    """For each neuron, and each step of the longest delay into it."""
    max_delay: Annotated[int, Field(ge=0)] = 62
    graded_spikes: bool = False
    accumulator_bits: Annotated[int, Field(gt=0, le=64)] | None = None
    """The width, with its sign, of the sum of the weights that reach a neuron in one step."""
    host_core_w: Amount = 5.0
    """What a core of the host draws while it encodes and reads out."""
    costs: tuple[Costs, ...] = ()
    """The first gives the estimate, and the others its range. They take what they omit from it."""

    @field_validator("costs", mode="before")
    @classmethod
    def _fill_in(cls, costs: Any) -> Any:
        is_tables = isinstance(costs, list) and all(isinstance(item, dict) for item in costs)
        return [costs[0] | item for item in costs] if is_tables else costs


def load_target(target: Target | Path | str) -> Target:
    """A built-in chip by name, or one from a TOML file, which may say ``extends = "loihi2"``."""
    if isinstance(target, Target):
        return target
    path = BUILT_IN.get(str(target).lower(), Path(target))
    if not (path.suffix or path.is_file()):
        raise unknown_choice("target", str(target), BUILT_IN)
    content = {"name": path.stem} | read_toml(path)
    if "extends" in content:
        if (base := str(content.pop("extends")).lower()) not in BUILT_IN:
            raise OddspikeError(f"{path}: {unknown_choice('target to extend', base, BUILT_IN)}")
        inherited = read_toml(BUILT_IN[base])
        content = inherited | {"source": f"{path.name}, over {inherited['source']}"} | content
    try:
        return Target.model_validate(content)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg'].lower()}" for e in error.errors())
        raise OddspikeError(
            f"{path} does not describe a chip ({'; '.join(problems)}). "
            f"See {BUILT_IN['loihi1']} for the keys."
        ) from None
