"""The schema of ``results.json``, for a run and for a sweep.

Results are plain JSON, so each type is a ``TypedDict``. A stored file is checked against them when
it is read; keys that they do not list are kept. A key is ``NotRequired`` if earlier releases did
not write it. A figure is None where the data cannot give it. docs/report.md defines the metrics.
"""

from typing import Any, Literal

from typing_extensions import NotRequired, TypedDict


class Range(TypedDict):
    """An estimate, between its lowest and highest plausible values."""

    low: float
    value: float
    high: float


class Intervals(TypedDict):
    """The two ends of each ranking metric's 95% interval."""

    auroc: tuple[float, float]
    ap: tuple[float, float]
    eer: tuple[float, float]
    f1: tuple[float, float]
    accuracy: tuple[float, float]


class Curves(TypedDict):
    """The ROC and precision-recall curves, at even steps from 0 to 1 of their x axes."""

    tpr_by_fpr: list[float]
    precision_by_recall: list[float]


class RankingMetrics(TypedDict):
    auroc: float | None
    ap: float | None
    eer: float | None
    f1: float | None
    accuracy: float | None
    localisation_auroc: float | None
    ci95: Intervals | None
    clips: int
    windows: int


class Catches(TypedDict):
    anomalies: int
    caught: int
    share_caught: float | None
    median_delay_ms: float | None


class KindMetrics(RankingMetrics, Catches):
    curves: Curves | None
    anomalous_windows: int


class AlarmMetrics(Catches):
    false_alarms: int
    normal_s: float
    false_alarms_per_min: float | None
    normal_time_in_alarm: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    accuracy: float | None


class Metrics(RankingMetrics):
    """One model on one test split. The ranking metrics are means over ``by_kind``."""

    alarms: AlarmMetrics
    by_kind: dict[str, KindMetrics]
    normal_clips: int
    undefined: dict[str, str]


class LayerCounts(TypedDict):
    """A ``LayerOps``, for each 50 ms."""

    name: str
    on_host: bool
    spikes: float
    accumulates: float
    multiply_accumulates: float
    neuron_updates: float
    active_sites: float
    sites: float
    dense_multiply_accumulates: float
    ops: float


class Operations(TypedDict):
    ops_per_50ms: float
    host_ops_per_50ms: float
    layers: list[LayerCounts]


class ArithmeticEnergy(TypedDict):
    """Estimated µJ for each 50 ms, by precision."""

    fp32: float
    int8: float


class AlarmLevels(TypedDict):
    """A ``Calibration``."""

    threshold: float
    release: float
    false_alarms_per_min: float
    normal_s: float


class TrainingRecord(TypedDict):
    seed: int
    effort: float
    settings: dict[str, Any]
    target: NotRequired[str]
    cores: NotRequired[int | None]
    train_s: float
    held_out_s: float
    cpu_s: float
    wall_s: float


class Timing(TypedDict):
    cpu_ms_per_50ms: float
    realtime_factor: float
    latency_median_ms: float | None
    latency_p99_ms: float | None


class ModelEntry(TypedDict):
    """One trained model, and what was measured of it."""

    model: str
    spiking: bool
    supervised: NotRequired[bool]
    engine: str
    folder: str
    calibration: AlarmLevels
    training: TrainingRecord
    metrics: Metrics | None
    ops: Operations
    arithmetic_uj_per_50ms: ArithmeticEnergy
    timing: Timing


class SpikeDifference(TypedDict):
    engine: str
    layer: str
    step: int


class Verification(TypedDict):
    steps: int
    config: str
    engines: list[str]
    first_difference: SpikeDifference | None
    install: str | None
    wall_s: float


class ResourceUse(TypedDict):
    name: str
    used: float
    available: float


class ChipFit(TypedDict):
    chips: int
    resources: list[ResourceUse]
    advice: list[str]
    assumptions: list[str]
    source: str


class MappedLayer(TypedDict):
    name: str
    shape: list[int]
    neurons: int
    cores: int
    limited_by: str
    lag_steps: int
    spikes_per_50ms: float
    sparsity: float
    synaptic_ops_per_50ms: float
    neuron_updates_per_50ms: float
    dense_macs_per_50ms: float


class StepLatency(TypedDict):
    step_median_ms: float
    step_p99_ms: float


class HostLatency(StepLatency):
    window_median_ms: float
    window_p99_ms: float
    event_to_alarm_ms: Range


class EnergyPart(TypedDict):
    name: str
    uj_per_50ms: Range
    source: str


class ArithmeticComparison(TypedDict):
    spiking: ArithmeticEnergy
    dense_twin: ArithmeticEnergy
    source: str


class ChipEstimate(TypedDict):
    chip: str
    chips: int
    cores: int
    note: str | None
    sources: list[str]
    energy_parts: list[EnergyPart]
    energy_uj_per_50ms: Range
    dynamic_energy_uj_per_50ms: Range
    power_mw: Range
    step_time_us: Range
    real_time: bool
    pipeline_lag_steps: int
    event_to_alarm_ms: Range
    arithmetic_uj_per_50ms: ArithmeticComparison


class DenseTwinCost(TypedDict):
    ops_per_50ms: float
    ops_ratio: float
    fp32: StepLatency
    int8: StepLatency


class Deployment(TypedDict):
    """What ``oddspike deploy`` gives."""

    model: str
    target: str
    step_us: int
    fits: bool
    cores: int
    ops_per_50ms: float
    messages_in_per_50ms: NotRequired[float]
    messages_out_per_50ms: NotRequired[float]
    verified: bool
    spikes_compared: int
    spike_mismatches: int | None
    verification: Verification
    fit: ChipFit
    layers: list[MappedLayer]
    ops: Operations
    measured_on: dict[str, Any]
    latency: HostLatency
    estimate: ChipEstimate
    dense_twin: DenseTwinCost


class Repeat(TypedDict):
    """The command, software and machine that made the results. The last keys depend on the kind."""

    command: str
    python: str
    platform: str
    cpu: str
    packages: dict[str, str]
    seed: NotRequired[int]
    scenario: NotRequired[dict[str, Any] | None]
    data_sha256: NotRequired[str]
    grid: NotRequired[dict[str, Any]]


class StoredResults(TypedDict):
    format_version: int
    oddspike: str
    repeat: Repeat


class DataSummary(TypedDict):
    kind: Literal["data", "scenario"]
    name: str
    sensor_size: tuple[int, int, int]
    train_s: float
    test_s: float


class StoredInterval(TypedDict):
    start_us: int
    end_us: int
    kind: str


class ClipSummary(TypedDict):
    name: str
    duration_us: int
    events: int
    intervals: list[StoredInterval]


class Sample(TypedDict):
    """Some windows of the test clip with index ``clip``, which the report plays."""

    clip: int
    why: str
    first_window: int
    n_windows: int


class RunResults(StoredResults):
    kind: Literal["run"]
    source: DataSummary
    shortened: str | None
    notes: list[str]
    headline: str
    models: dict[str, ModelEntry]
    failed: dict[str, str]
    deploy: Deployment | None
    clips: list[ClipSummary]
    samples: list[Sample]


class TrialInputs(TypedDict):
    scenario: str
    key: str
    model: str
    variant: str
    settings: dict[str, Any]
    effort: float
    seed: int


class FinishedTrial(TrialInputs, ModelEntry):  # type: ignore[misc]  # both have "model"
    status: Literal["done"]


class UnfinishedTrial(TrialInputs):
    status: Literal["pending", "failed"]
    error: NotRequired[str]


class MeanFigures(TypedDict):
    """Means over seeds, and then over scenarios."""

    auroc: float | None
    ap: float | None
    eer: float | None
    f1: float | None
    ops_per_50ms: float
    host_ops_per_50ms: float
    train_cpu_s: float
    auroc_seed_sd: float | None
    seeds: list[int]


class VariantRow(MeanFigures):
    variant: str
    model: str
    spiking: bool
    complete: bool
    by_scenario: dict[str, MeanFigures]


TrialOutcome = FinishedTrial | UnfinishedTrial


class SweepResults(StoredResults):
    kind: Literal["sweep"]
    name: str
    cells: list[TrialOutcome]
    """The trials."""
    table: list[VariantRow]
    this_time: NotRequired[dict[str, int]]
    """Counts of the trials made, reused and failed. It is returned, and never stored."""
