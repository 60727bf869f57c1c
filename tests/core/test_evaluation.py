import json

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from oddspike.evaluation import Evaluation, ScoredClip, summarise, window_labels
from oddspike.recording import Interval, Recording, Truth, make_events
from oddspike.scores import Scores


def during(start_ms, end_ms, kind="a"):
    return Interval(start_ms * 1000, end_ms * 1000, kind)


def clip(score, *intervals):
    score = np.asarray(score, float)
    return ScoredClip(score, score > 0.5, intervals)


def suite(seed=0, n=12):
    rng = np.random.default_rng(seed)
    clips = [clip(rng.normal(rng.normal(0, 0.5), size=40)) for _ in range(n)]
    for kind, lift in (("a", 1), ("b", 2)):
        for _ in range(n):
            score = rng.normal(rng.normal(0, 0.5), size=40)
            score[10:25] += lift
            clips.append(clip(score.round(1), during(500, 1250, kind)))
    return clips


def pooled(clips):
    return np.concatenate([c.labels() for c in clips]), np.concatenate([c.score for c in clips])


@pytest.mark.parametrize("seed", range(20))
def test_labels_match_a_count_of_milliseconds(seed):
    rng = np.random.default_rng(seed)
    spans = [(a, a + rng.integers(0, 90)) for a in rng.integers(-60, 550, 6)]
    ms = np.arange(500)
    inside = np.any([(a <= ms) & (ms < b) for a, b in spans], axis=0)
    labels = window_labels([during(*span) for span in spans], 10)
    np.testing.assert_array_equal(labels, inside.reshape(10, 50).sum(1) >= 25)


def test_a_kind_pools_its_clips_with_the_normal_ones():
    clips = suite()
    result = summarise(clips)
    pools = {"a": pooled(clips[:24]), "b": pooled(clips[:12] + clips[24:])}
    for kind, pool in pools.items():
        row = result["by_kind"][kind]
        assert row["auroc"] == pytest.approx(roc_auc_score(*pool))
        assert row["ap"] == pytest.approx(average_precision_score(*pool))
        assert np.mean(row["curves"]["tpr_by_fpr"]) == pytest.approx(row["auroc"], abs=0.01)
    assert result["auroc"] == pytest.approx(np.mean([roc_auc_score(*p) for p in pools.values()]))


def test_intervals_match_a_plain_bootstrap_over_clips():
    clips, rng = suite(), np.random.default_rng(1)
    draws = []
    for _ in range(400):
        pool = pooled([clips[i] for i in [*rng.integers(0, 12, 12), *rng.integers(12, 24, 12)]])
        draws.append([roc_auc_score(*pool), average_precision_score(*pool)])
    found = summarise(clips)["by_kind"]["a"]["ci95"]
    expected = np.quantile(draws, [0.025, 0.975], axis=0).T
    np.testing.assert_allclose(found["auroc"], expected[0], atol=0.012)
    np.testing.assert_allclose(found["ap"], expected[1], atol=0.03)


def test_another_kinds_windows_are_not_counted_as_normal():
    mixed = clip([0, 1, 0, 9], during(50, 100, "a"), during(150, 200, "b"))
    result = summarise([mixed, mixed])
    assert [row["auroc"] for row in result["by_kind"].values()] == [1, 1]
    assert result["by_kind"]["a"]["windows"] == 6
    assert result["ci95"]["auroc"] == [1, 1]


def test_alarms_are_counted_by_their_onsets():
    clips = [
        clip([0, 1, 1, 0, 1, 0]),
        clip([0, 0, 0, 1, 1, 1], during(60, 120), during(140, 200)),  # one anomaly, hidden briefly
        clip([0, 0, 0, 0, 0, 0], during(0, 100)),
    ]
    alarms = summarise(clips)["alarms"]
    assert (alarms["false_alarms"], alarms["anomalies"], alarms["caught"]) == (2, 2, 1)
    assert alarms["false_alarms_per_min"] == pytest.approx(2 / (13 * 0.05 / 60))
    assert alarms["normal_time_in_alarm"] == pytest.approx(5 / 13)
    assert alarms["median_delay_ms"] == 140
    assert [c.false_alarm_spans() for c in clips] == [[slice(1, 3), slice(4, 5)], [], []]


@pytest.mark.parametrize(
    "clips",
    [
        [],
        [clip([])],
        [clip([0, 1])],
        [clip([0, 1], during(0, 100))],
        [clip([0, 1], during(0, 10))],
        [clip([0, 1], during(500, 900))],
    ],
)
def test_one_class_gives_null_and_a_reason(clips):
    result = summarise(clips)
    json.dumps(result, allow_nan=False)
    assert result["auroc"] is None
    assert "both" in result["undefined"]["auroc"]


def test_a_single_clip_has_figures_but_no_interval():
    result = summarise([clip([0, 1], during(50, 100))])
    assert (result["auroc"], result["ci95"]) == (1, None)
    assert "two clips" in result["undefined"]["ci95"]


def test_resamples_that_lack_a_kind_are_left_out():
    both = clip([0, 1, 0, 2], during(50, 100, "a"), during(150, 200, "b"))
    only_a, only_b = clip([1, 0], during(50, 100, "a")), clip([0, 3], during(50, 100, "b"))
    result = summarise([both, only_a, only_b])
    json.dumps(result, allow_nan=False)
    assert result["ci95"]["auroc"][0] < result["auroc"] < result["ci95"]["auroc"][1]


def test_localisation_matches_a_count_pixel_by_pixel():
    rng, evaluation, pixels = np.random.default_rng(0), Evaluation(), {}
    for index, intervals in enumerate([(), (during(0, 2000),)]):
        x, y = rng.integers(0, 11, 3000), rng.integers(0, 7, 3000)
        t_us = np.sort(rng.integers(0, 3_500_000, 3000))
        anomalous = (x < 4) & (rng.random(3000) < 0.7) & bool(intervals)
        maps = (rng.normal(size=(70, 2, 3)) + np.eye(3)[0]).round(1).astype(np.float32)
        truth = Truth(intervals, anomalous=anomalous)
        recording = Recording(make_events(x, y, t_us + 77, 0), (11, 7, 2), 77, 3_500_077, truth)
        score = maps.max((1, 2))
        evaluation.add(recording, Scores(np.arange(70), score, score > 2, None, maps, 4))
        for i, window in enumerate(t_us // 50_000):
            key = (index, window, x[i], y[i], maps[window, y[i] // 4, x[i] // 4])
            pixels[key] = pixels.get(key, False) or anomalous[i]
    expected = roc_auc_score(list(pixels.values()), [key[-1] for key in pixels])
    assert evaluation.summary()["localisation_auroc"] == pytest.approx(expected)
