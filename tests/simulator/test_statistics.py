import numpy as np
import pytest
from scipy import stats

from oddspike.errors import OddspikeError
from oddspike.simulator import Clip, load_scenario, record
from oddspike.simulator.description.settings import Labels
from oddspike.simulator.labels.statistics import JOINT, N_AXES, Population, log_chi2_tail

N_AGENTS = 200_000


def population(weights, degrees=6, **labels):
    counted = np.arange(N_AXES) < np.broadcast_to(degrees, len(weights))[:, None]
    return Population(np.array(weights, float), counted, Labels(**labels))


def labelled_share(agents, threshold):
    rng = np.random.default_rng(0)
    log_p = [
        agents.log_p(g, rng.standard_normal((n, N_AXES)))[JOINT]
        for g, n in enumerate(rng.multinomial(N_AGENTS, agents.shares))
    ]
    return np.mean(np.concatenate(log_p) <= np.log(threshold))


@pytest.mark.parametrize("v", [0.001, 0.01, 0.2])
@pytest.mark.parametrize(
    ("weights", "degrees"),
    [([1] * 12, 6), ([100, 30, 10, 3, 1], 3), ([5, 1, 1, 0.02], [1, 16, 4, 7])],
)
def test_the_calibrated_rule_labels_a_share_v(weights, degrees, v):
    share = labelled_share(population(weights, degrees, threshold=v), v)
    assert share == pytest.approx(v, abs=4 * np.sqrt(v * (1 - v) / N_AGENTS))


def test_the_programs_rule_labels_twelve_times_too_many_with_twelve_classes():
    share = labelled_share(population([1] * 12, rule="program"), 0.01)
    assert share == pytest.approx(0.12, abs=0.003)


def test_the_papers_rule_is_fishers_method_times_the_share():
    z = np.random.default_rng(1).standard_normal(N_AXES)
    fisher = stats.combine_pvalues(stats.norm.cdf(z[:6])).pvalue
    log_p = population([3, 1], rule="paper").log_p(1, z)[JOINT]
    assert np.exp(log_p) == pytest.approx(fisher / 4)


@pytest.mark.parametrize("k", range(1, 33))
def test_the_tail_matches_scipy_and_does_not_underflow(k):
    x = np.array([0, 0.01, 1, 10, 100, 1000])
    np.testing.assert_allclose(log_chi2_tail(x, k), stats.chi2.logsf(x, k), rtol=1e-9, atol=1e-12)
    assert log_chi2_tail(1e6, k) == pytest.approx(-5e5, rel=1e-3)


@pytest.mark.parametrize("v", [0.3, 0.01, 1e-12])
def test_an_outlier_fails_one_test_and_a_normal_agent_none(v):
    agents, rng = population([4, 1], 9, test="each", threshold=v), np.random.default_rng(2)
    for _ in range(30):
        g, z = agents.draw_normal(rng)
        assert min(agents.log_p(g, z).values()) > np.log(v)
        log_p = agents.log_p(g, agents.draw_outlier(g, z, "rotation", rng))
        assert [name for name, value in log_p.items() if value <= np.log(v)] == ["rotation"]


def test_a_threshold_that_leaves_no_one_normal_is_refused():
    with pytest.raises(OddspikeError, match="hardly any agent is normal"):
        population([1], 16, test="each", threshold=0.999).draw_normal(np.random.default_rng(0))


def test_the_crowd_curve():
    z = np.zeros(N_AXES)
    z[[0, 1, 15]] = -3, 4, 2
    edge = np.sqrt(stats.chi2.isf(0.01, 2))
    shown = population([1], 2, fuzziness=0.25).crowd_shaped(0, z)
    np.testing.assert_allclose(shown[:2], z[:2] * (0.25 + 0.75 * (5 - edge) ** 3 / 5), rtol=1e-6)
    assert shown[15] == 2
    assert not population([1], 2, fuzziness=0).crowd_shaped(0, z / 2)[:2].any()
    literal = population([1], 2, fuzziness=0, dead_zone="paper").crowd_shaped(0, z)
    np.testing.assert_allclose(literal[:3], [(-3 + 0.01) ** 3, (4 - 0.01) ** 3, 0])


@pytest.mark.parametrize("clip", [Clip("free"), Clip("scale"), Clip(split="train")])
def test_changing_only_the_rule_changes_labels_and_no_event(clip):
    short = {"dataset.clip_s": 0.2, "camera.frame_us": 5000}
    ours, *others = (
        record(load_scenario("swarm", short | {"labels.rule": rule}), clip)
        for rule in ("calibrated", "paper", "program")
    )
    for other in others:
        assert other.events.tobytes() == ours.events.tobytes()
        assert other.truth.anomalous.sum() > ours.truth.anomalous.sum()
