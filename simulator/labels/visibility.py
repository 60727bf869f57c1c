"""Whether a change to an agent can be seen, and so deserves a label."""

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.simulator.rendering.renderer import Part

_MIN_SURFACE_MOTION = 0.15  # of the speed of the farthest point; a sphere's facets give less
_POSITION_TOLERANCE = 0.5


def invisible(kind: str, cause: str) -> OddspikeError:
    """The error for a kind of anomaly whose clips would look normal."""
    return OddspikeError(
        f"anomalies.{kind}: its agent would look like a normal one, as {cause}. "
        "Change the anomaly, or remove it."
    )


def turning_shows(part: Part, linear: np.ndarray, axis: np.ndarray) -> bool:
    """Whether a part looks different as it turns. A sphere does not, nor a cone about its axis.

    Args:
        part: its mesh and surface noise.
        linear: (3, 3), from the mesh to the world.
        axis: (3,), in the world, of any length. Zero means no turning.
    """
    points = part.mesh.points @ linear.T
    normals = (part.mesh.normals + part.surface_noise * part.mesh.grain) @ np.linalg.inv(linear)
    outwards = np.abs((np.cross(axis, points) * normals).sum(axis=1))
    fastest = np.linalg.norm(axis) * np.linalg.norm(points, axis=1).max()
    return bool((outwards > _MIN_SURFACE_MOTION * fastest * np.linalg.norm(normals, axis=1)).any())


def misses_box(point: np.ndarray, velocity: np.ndarray, half_size: np.ndarray) -> bool:
    """Whether the line through a point stays outside a box about the origin. Each is (3,)."""
    half_size, moves = half_size + _POSITION_TOLERANCE, np.abs(velocity) > 1e-9
    if (np.abs(point) > half_size)[~moves].any():
        return True
    middle_s, reach_s = -point[moves] / velocity[moves], half_size[moves] / np.abs(velocity[moves])
    return bool(
        (middle_s - reach_s).max(initial=-np.inf) > (middle_s + reach_s).min(initial=np.inf)
    )


def keeps_distribution(matrix: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> bool:
    """Whether a (3, 3) map leaves three independent normal distributions as they are."""
    variances = np.diag(sd**2)
    return np.allclose(matrix @ mean, mean) and np.allclose(
        matrix @ variances @ matrix.T, variances
    )
