import numpy as np
import pytest
from scipy.signal import lfilter

from oddspike.calibration import Calibration, calibrate
from oddspike.errors import OddspikeError


def normal_scores(rng, minutes):
    return lfilter([0.4], [1, -0.6], rng.gumbel(size=int(minutes * 1200)))


def alarms_per_min(calibration, scores):
    return np.sum(np.diff(calibration.alarms(scores).astype(int)) == 1) / (len(scores) / 1200)


@pytest.mark.parametrize("active", [False, True])
def test_hysteresis_equals_a_plain_loop(active):
    scores = np.random.default_rng(0).integers(0, 5, 500).astype(float)
    scores[0] = 2
    expected, state = [], active
    for score in scores:
        state = score > (1 if state else 3)
        expected.append(state)
    assert Calibration(3, 1, 1, 1).alarms(scores, active).tolist() == expected


@pytest.mark.parametrize("rate", [0.5, 1, 5])
def test_long_data_give_the_rate_that_was_asked_for(rate):
    rng = np.random.default_rng(1)
    calibration = calibrate([normal_scores(rng, 30)], rate)
    assert 0.5 * rate < alarms_per_min(calibration, normal_scores(rng, 200)) < 1.5 * rate


def test_short_data_seldom_give_more_than_twice_the_rate():
    rng = np.random.default_rng(2)
    fresh = normal_scores(rng, 100)
    rates = [alarms_per_min(calibrate([normal_scores(rng, 0.4)], 1), fresh) for _ in range(60)]
    assert np.mean(np.array(rates) > 2) < 0.25
    assert 0.2 < np.median(rates) < 1.5


def test_constant_scores_raise_no_alarm():
    assert not calibrate([np.zeros(50)], 1).alarms(np.zeros(50)).any()


@pytest.mark.parametrize(("scores", "rate"), [([], 1), ([np.ones(9)], 0), ([np.ones(9)], np.nan)])
def test_impossible_requests_are_refused(scores, rate):
    with pytest.raises(OddspikeError):
        calibrate(scores, rate)
