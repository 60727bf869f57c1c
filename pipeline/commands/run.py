"""The whole pipeline: simulate, train, evaluate, deploy and report."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, cast

from oddspike import pipeline
from oddspike.data.streaming.feed import Feed
from oddspike.errors import OddspikeError, notify
from oddspike.files import stamp
from oddspike.pipeline.detectors.entry import measure_model
from oddspike.pipeline.detectors.training import training_folder
from oddspike.pipeline.runs import samples as evidence
from oddspike.pipeline.runs.environment import environment
from oddspike.pipeline.runs.plan import BASELINES, RunPlan
from oddspike.pipeline.runs.stages import DATA_FOLDER, Stages, model_folders
from oddspike.pipeline.simulation.folder import is_finished
from oddspike.pipeline.simulation.sources import needs_labels
from oddspike.pipeline.storage import reports
from oddspike.pipeline.storage.workspace import announce, locked
from oddspike.recording import Recording
from oddspike.report.pages.writing import PAGE_FILE
from oddspike.results import ClipSummary, ModelEntry, RunResults, Sample, StoredInterval
from oddspike.store import (
    RESULTS_FILE,
    SPIKES_FILE,
    read_results,
    read_scores,
    sample_file,
    scores_file,
    write_arrays,
    write_scores,
)

_EXCERPT_US = 10_000_000


def run(
    source: Any = "conveyor",
    out: Path | str = "run",
    *,
    model: str = "snn",
    baselines: Sequence[str] | None = None,
    full: bool = False,
    effort: float | None = None,
    seed: int | None = None,
    false_alarms_per_min: float = 1.0,
    overrides: Sequence[str] = (),
    target: str = "loihi2",
    cores: int | None = None,
    sensor_size: Sequence[int] | None = None,
    resize: bool = False,
    workers: int | None = None,
    force: bool = False,
) -> RunResults:
    """Take a scenario or a dataset folder to a model and a report, and give ``results.json``.

    Unless ``full`` is set, the baselines' training is shortened, and so are a built-in
    scenario's test data and ``snn``'s training on it.
    ``target`` and ``cores`` are as for ``train``, and the model is deployed on that chip.
    A run that was interrupted resumes after its last finished stage.
    """
    models = tuple(dict.fromkeys([model, *(BASELINES if baselines is None else baselines)]))
    plan = RunPlan(
        source,
        models,
        full,
        effort,
        seed,
        false_alarms_per_min,
        tuple(overrides),
        str(target),
        cores,
        tuple(sensor_size) if sensor_size else None,
        resize,
    )
    key, root = plan.checked_key(), Path(out)
    with locked(root):
        stages = Stages(root)
        stages.claim(key, models, plan.given_data, force)
        if stages.finished:
            notify(f"{out} holds this run already, so nothing was redone. Add --force to redo it.")
            if not (root / PAGE_FILE).exists():
                reports.write_report(root)
            return cast(RunResults, read_results(root))
        results = _Run(plan, stages, workers).results()
        stages.ledger.write_json(RESULTS_FILE, results)
        reports.write_report(root)
        if not results["failed"]:  # else the next run tries those stages again
            stages.finish()
    return results


class _Run:
    """The stages of one run."""

    def __init__(self, plan: RunPlan, stages: Stages, workers: int | None) -> None:
        self.plan, self.stages, self.ledger = plan, stages, stages.ledger
        self.homes = model_folders(plan.models)
        data = plan.given_data or stages.path / DATA_FOLDER
        if plan.scenario is not None:
            stages.stage("simulate", partial(self._simulate, data, workers))
        self.data = training_folder(data, plan.sensor_size, plan.resize)
        self.test = self.data.recordings("test")
        # Before any training, as this finds the mistakes in labels and test files.
        self.clips = stages.stage("clips", lambda: list(map(_described, self.test)))
        self.labelled = any(clip["intervals"] for clip in self.clips)
        self.failed: dict[str, str] = {}

    def results(self) -> RunResults:
        headline, *baselines = self.plan.models
        entries = {headline: self._entry(headline)}
        for name in baselines:
            with self._optional(name):
                entries[name] = self._entry(name)
        deployed = None
        if entries[headline]["spiking"]:
            with self._optional("deploy"):
                deployed = self.stages.stage("deploy", self._deploy)
        training = entries[headline]["training"]
        results = stamp("run") | {
            "source": {
                "kind": "data" if self.plan.scenario is None else "scenario",
                "name": self.plan.name,
                "sensor_size": list(self.data.sensor_size),
                "train_s": round(training["train_s"] + training["held_out_s"], 2),
                "test_s": sum(clip["duration_us"] for clip in self.clips) / 1e6,
            },
            "shortened": self.plan.shortening(),
            "notes": self._notes(),
            "headline": headline,
            "models": entries,
            "failed": self.failed,
            "deploy": deployed,
            "clips": self.clips,
            "samples": self._keep_evidence(list(entries)),
            "repeat": self.plan.recipe(self.data) | environment(),
        }
        return cast(RunResults, results)

    def _simulate(self, data: Path, workers: int | None) -> None:
        if not is_finished(data):
            announce(f"Simulating {self.plan.name}")
            val = needs_labels(self.plan.models)
            pipeline.simulate(self.plan.scenario, data, val=val, workers=workers)

    def _entry(self, name: str) -> ModelEntry:
        trained = self.stages.stage(f"train-{name}", partial(self._train, name))
        return self.stages.stage(f"evaluate-{name}", partial(self._evaluate, name, trained))

    def _train(self, name: str) -> dict[str, Any]:
        announce(f"Training {name}")
        draft = self.stages.work / self.homes[name]
        trained = pipeline.train(
            self.data.path,
            draft,
            name,
            self.plan.seed or 0,
            false_alarms_per_min=self.plan.false_alarms_per_min,
            effort=self.plan.effort_of(name),
            target=self.plan.target,
            cores=self.plan.cores if name == self.plan.models[0] else None,
            sensor_size=self.plan.sensor_size,
            resize=self.plan.resize,
            force=True,
        )
        self.ledger.publish(draft, self.homes[name])
        return trained

    def _evaluate(self, name: str, trained: dict[str, Any]) -> ModelEntry:
        announce(f"Evaluating {name}")
        recordings = self.test or [self._training_excerpt()]
        entry, clips = measure_model(trained, self.stages.path, self.homes[name], recordings)
        if self.test:
            with self.ledger.writing(scores_file(name)) as draft:
                write_scores(draft, clips)
        return entry if self.labelled else entry | {"metrics": None}

    def _deploy(self) -> dict[str, Any]:
        announce(f"Verifying {self.plan.models[0]} in Lava, and mapping it to {self.plan.target}")
        return pipeline.deploy(
            self.stages.path / "model",
            self.data.path,
            target=self.plan.target,
            sensor_size=self.plan.sensor_size,
            resize=self.plan.resize,
        )

    def _keep_evidence(self, names: list[str]) -> list[Sample]:
        root = self.stages.path
        detectors = {name: pipeline.load(root / self.homes[name]) for name in names}
        scored = read_scores(root / scores_file(names[0]), self.clips)
        samples = evidence.choose_samples(scored, self.labelled)
        for sample in samples:
            arrays = evidence.sample_arrays(self.test[sample["clip"]], sample, detectors)
            with self.ledger.writing(sample_file(sample)) as draft:
                write_arrays(draft, arrays)
        recording = self.test[samples[0]["clip"]] if samples else self._training_excerpt()
        first_window = samples[0]["first_window"] if samples else 0
        if arrays := evidence.spike_arrays(recording, first_window, detectors[names[0]]):
            with self.ledger.writing(SPIKES_FILE) as draft:
                write_arrays(draft, arrays)
        return samples

    def _training_excerpt(self) -> Recording:
        """What work is counted on when there is no test data."""
        largest = max(self.data.files("train"), key=lambda path: path.stat().st_size)
        return Feed(largest, self.data.sensor_size, self.plan.sensor_size).head(_EXCERPT_US)

    def _notes(self) -> list[str]:
        if not self.test:
            return [
                "The data has no test/ folder, so accuracy was not measured. Operations and times "
                "were measured on the start of a training recording."
            ]
        if not self.labelled:
            return ["No anomaly is listed in labels.csv, so accuracy was not measured."]
        return []

    @contextmanager
    def _optional(self, stage: str) -> Iterator[None]:
        """A baseline that cannot learn from this data is listed as failed, and the run goes on."""
        try:
            yield
        except OddspikeError as error:
            self.failed[stage] = str(error)


def _described(recording: Recording) -> ClipSummary:
    intervals = recording.truth.intervals if recording.truth else ()
    return {
        "name": recording.name,
        "duration_us": recording.duration_us,
        "events": len(recording.events),
        "intervals": [cast(StoredInterval, asdict(interval)) for interval in intervals],
    }
