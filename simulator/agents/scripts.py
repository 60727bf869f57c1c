"""Playing a keyframe script."""

import numpy as np

from oddspike.simulator.description.groups import Action, Key
from oddspike.simulator.geometry.rotations import ease

_STEP_S = 0.005
_PAIRS = ("shoulders", "arms_out", "arms_in", "elbows", "hips", "knees")
_WALKING = {
    name: np.full(2 if name in _PAIRS else 1, float(name in ("pace", "cadence", "stride")))
    for name in Key.model_fields
    if name != "t_s"
}


class Script:
    """A figure's channels over time. Before and after it the figure walks, in its new heading."""

    def __init__(self, action: Action | None) -> None:
        times, states = [0.0], [_WALKING]
        for key in action.keys if action else ():
            given = key.model_dump(exclude_none=True, exclude={"t_s"})
            state = states[-1] | {name: np.atleast_1d(value) for name, value in given.items()}
            if key.t_s == 0:
                times, states = [], []
            times.append(key.t_s)
            states.append(state)
        self.duration_s = times[-1] + (action.recover_s if action else _STEP_S)
        self._times = np.array([*times, self.duration_s])
        states.append(_WALKING | {"turn": states[-1]["turn"]})
        self._keys = {name: np.array([state[name] for state in states]) for name in _WALKING}
        self._grid = np.linspace(0, self.duration_s, round(self.duration_s / _STEP_S) + 1)
        on_grid = self.channels(self._grid)
        heading = np.radians(on_grid["turn"])
        pace, cadence = on_grid["pace"], on_grid["cadence"]
        self._rates = np.hstack([pace * np.cos(heading), -pace * np.sin(heading), cadence])
        steps = (self._rates[1:] + self._rates[:-1]) / 2 * self._grid[1]
        self._totals = np.vstack([np.zeros(3), np.cumsum(steps, axis=0)])

    @property
    def starts_walking(self) -> bool:
        """Whether the state that is held before the script is plain walking, in any heading."""
        return all((self._keys[k][0] == _WALKING[k]).all() for k in _WALKING if k != "turn")

    @property
    def only_walks(self) -> bool:
        """Whether it changes nothing."""
        return all((self._keys[name] == _WALKING[name]).all() for name in _WALKING)

    def channels(self, t_s: np.ndarray) -> dict[str, np.ndarray]:
        """Each channel at the times ``t_s`` (n,) after the start: (n, 1), or (n, 2) for limbs."""
        position = np.interp(t_s, self._times, np.arange(len(self._times)))
        before = np.minimum(position.astype(int), len(self._times) - 2)
        share = ease(position - before)[:, None]
        return {
            name: keys[before] * (1 - share) + keys[before + 1] * share
            for name, keys in self._keys.items()
        }

    def progress(self, t_s: np.ndarray) -> np.ndarray:
        """The forward distance, sideways distance and gait phase at the times ``t_s`` (n,).

        The result is (n, 3), each column in the seconds that plain walking would need for it.
        """
        within = np.column_stack([np.interp(t_s, self._grid, total) for total in self._totals.T])
        before, after = np.minimum(t_s, 0), np.maximum(t_s - self.duration_s, 0)
        return within + np.outer(before, self._rates[0]) + np.outer(after, self._rates[-1])
