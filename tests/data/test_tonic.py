import pickle

import numpy as np
import pytest
import tonic
import torch

from oddspike.data import EventDataset, ToFrames, one_class_folder, read
from oddspike.errors import OddspikeError

SIZE = (40, 32, 2)


def test_it_is_a_tonic_dataset(site):
    dataset = EventDataset(site, split="test", target_transform=lambda target: 10 * target)
    assert isinstance(dataset, tonic.Dataset)
    assert (dataset.sensor_size, [target for _, target in dataset]) == (SIZE, [0, 0, 10, 10])
    dataset[0][0]["x"] = 0
    assert np.array_equal(dataset[0][0], read(site / "test/calm0.npz").events)
    with pytest.raises(IndexError):
        dataset[4]


def test_each_slice_has_its_own_target(site):
    whole, sliced = EventDataset(site, "test"), EventDataset(site, "test", slice_us=500_000)
    assert sliced.targets == [0] * 8 + [0, 0, 1, 1] * 2
    assert sum(len(events) for events, _ in sliced) == sum(len(events) for events, _ in whole)
    assert max(events["t"].max() for events, _ in sliced) < 500_000


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_tonics_transforms_slicers_caches_and_collation_work_with_workers(site, tmp_path):
    steps = [tonic.transforms.RandomFlipLR(SIZE, p=1), ToFrames(SIZE)]
    dataset = pickle.loads(pickle.dumps(EventDataset(site, "test")))
    slicer = tonic.slicers.SliceByTime(700_000, include_incomplete=True)
    sliced = tonic.SlicedDataset(dataset, slicer, transform=tonic.transforms.Compose(steps))
    cached = tonic.MemoryCachedDataset(tonic.DiskCachedDataset(sliced, str(tmp_path)))
    collate = tonic.collation.PadTensors()
    batches = list(torch.utils.data.DataLoader(cached, 3, num_workers=2, collate_fn=collate))
    assert [targets.tolist() for _, targets in batches] == [[0] * 3] * 2 + [[1] * 3] * 2
    assert [frames.sum() for frames, _ in batches] == [len(events) for events, _ in dataset]


def test_a_cache_never_serves_old_settings_labels_or_files(tmp_path, write_site, write_clip):
    site, cache = write_site(tmp_path / "site"), tmp_path / "cache"

    def first(window_us):
        frames, target = EventDataset(site, "test", ToFrames(SIZE, window_us)).cached(cache)[0]
        return len(frames), target

    assert [first(50_000), first(100_000), first(50_000)] == [(40, 0), (20, 0), (40, 0)]
    assert len(list(cache.iterdir())) == 2
    (site / "labels.csv").write_text("file,start_s,end_s\ncalm0.npz,0,1")
    assert first(50_000) == (40, 1)
    write_clip(site / "test/calm0.npz", duration_s=3.0)
    assert first(50_000) == (60, 1)


@pytest.fixture
def digits(tmp_path, encoded, random_events, monkeypatch):
    """tonic's own N-MNIST class, over a few made-up files."""
    monkeypatch.setattr(tonic.datasets.NMNIST, "_check_exists", lambda _: True)
    for split, digit, n in np.ndindex(2, 3, 5):
        events = random_events(300, (34, 34), seed=n)
        encoded("nmnist", events, name=f"NMNIST/{['Train', 'Test'][split]}/{digit}/{n}.bin")
    return [tonic.datasets.NMNIST(str(tmp_path), train=train) for train in (True, False)]


def kinds(folder):
    return sorted(
        "".join(each.kind for each in r.truth.intervals) for r in folder.recordings("test")
    )


def test_a_tonic_dataset_is_split_by_label(tmp_path, digits):
    folder = one_class_folder(tmp_path / "out", *digits, normal=[0, "2 - two"])
    assert (folder.sensor_size, len(folder.files("train"))) == ((34, 34, 2), 10)
    assert kinds(folder) == [""] * 10 + ["1 - one"] * 5
    assert folder.recordings("test")[0].events.tolist() == digits[1][0][0].tolist()
    alone = one_class_folder(tmp_path / "out", digits[0], normal=[0, 2], force=True)
    assert (len(alone.files("train")), kinds(alone)) == (8, [""] * 2 + ["1 - one"] * 5)


def test_a_one_class_split_refuses_mistakes(tmp_path, digits):
    with pytest.raises(OddspikeError, match="has the label '7'"):
        one_class_folder(tmp_path / "out", digits[0], normal=[0, 7])
    assert not (tmp_path / "out").exists()
    with pytest.raises(OddspikeError, match="did not make"):
        one_class_folder(tmp_path / "NMNIST", digits[0], force=True)
