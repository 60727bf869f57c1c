"""From a network's errors to a score and a map."""

import numpy as np
from scipy.ndimage import uniform_filter

from oddspike.ops import LayerOps


class FrameReadout:
    """The mean error of the whole frame, as EvAn's paper scores."""

    def __init__(self) -> None:
        self._n_cells = 0

    def __call__(self, error: np.ndarray, activity: np.ndarray) -> tuple[float, np.ndarray]:
        self._n_cells += error.size
        return float(error.mean()), error

    def ops(self) -> LayerOps:
        return LayerOps("read-out", on_host=True, accumulates=self._n_cells)


READOUTS = {"frame": FrameReadout, "local": FrameReadout}
