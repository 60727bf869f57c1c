import sys

import numpy as np
import pytest
import trimesh

from oddspike.errors import OddspikeError
from oddspike.simulator import SHAPES, Clip, load_scenario, record
from oddspike.simulator.geometry.shapes import shape_mesh
from oddspike.simulator.rendering import raster

DISTANCE = 64 / np.tan(np.radians(10))
"""Of the lone scene's camera, and also its focal length in pixels."""


@pytest.mark.parametrize("name", list(SHAPES)[:10])
def test_shapes_are_closed_and_have_unit_volume(name):
    mesh = shape_mesh(name, "natural", "volume", False)
    solid = trimesh.Trimesh(mesh.points, mesh.faces)
    assert solid.is_watertight
    assert solid.is_winding_consistent
    assert solid.volume == pytest.approx(1)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_silhouette_matches_a_brute_force_point_test(lone, still, shape):
    scenario = lone({"camera.samples": 1, "camera.width": 76}, shapes=[shape], size=47.3)
    mesh = shape_mesh(shape, "natural", "extent", False)
    x, y, z = 47.3 * mesh.points[mesh.faces].T
    corners = (x - 1j * y) * DISTANCE / (DISTANCE - z)
    rows, columns = np.mgrid[32:96, :76]
    centres = (columns + 0.5 - 38 + 1j * (rows + 0.5 - 64))[..., None]
    edges = zip(corners, np.roll(corners, -1, axis=0), strict=True)
    inside = np.all([((b - a).conj() * (centres - a)).imag <= 1e-9 for a, b in edges], axis=0)
    assert ((still(scenario, "ids")["ids"][0, 32:96] > 0) != inside.any(axis=2)).sum() <= 2


def test_depth_light_and_fog_of_a_facing_cube(lone, still):
    light = {"light": {"ambient": 0.2, "direction": [3, 0, -4]}}
    fog = {"fog": {"start": -35, "length": 80}}
    extras = still(lone(light | fog), "frames", "depth")
    assert extras["depth"][0, 64, 64] == pytest.approx(DISTANCE - 15, rel=1e-4)
    assert extras["depth"][0, 0, 0] == np.inf
    lit = 0.8 * (0.2 + 0.8 * 0.8)
    assert extras["frames"][0, 64, 64] == round(255 * (0.75 * lit + 0.25 * 0.15))


def test_shading_and_surface_noise(lone, still):
    def roughness(**group):
        scenario = lone({"light.ambient": 0.2}, size=110, **group)
        middle = still(scenario, "frames")["frames"][0, 40:88, 40:88].astype(int)
        return np.abs(np.diff(middle)).max(), len(np.unique(middle))

    assert roughness(shapes=["sphere"])[0] <= 3 < roughness(shapes=["sphere"], shading="flat")[0]
    assert roughness()[1] == 1
    assert roughness(shading="smooth")[1] > 20
    assert roughness(surface_noise={"mean": 0.3})[1] > 20


@pytest.mark.parametrize("z", [-60, 0, 150])
def test_stereo_disparity_matches_depth(lone, still, z):
    scenario = lone({"camera.stereo_baseline": 12}, size=10, initial_position={"mean": [0, 0, z]})
    left, right = (still(scenario, "frames", "depth", right_eye=eye) for eye in (False, True))

    def centre_px(extras):
        weight = extras["frames"][0, 64] - float(extras["frames"][0, 0, 0])
        return weight @ np.arange(128) / weight.sum()

    depth = left["depth"][0, 64, 64]
    assert depth == pytest.approx(DISTANCE - z - 5, rel=1e-4)
    assert centre_px(left) - centre_px(right) == pytest.approx(DISTANCE * 12 / depth, abs=0.25)


def test_a_moving_camera_slides_the_wall_by_its_parallax(lone):
    wall = {"backdrop": {"texture": 0.9, "brightness": 0.5, "distance": DISTANCE}}
    changes = wall | {"camera.velocity": [120, 0, 0], "extras.keep": ["frames"]}
    recording = record(lone(changes, count=0), Clip(duration_s=0.1))
    before, after = recording.truth.extras["frames"].astype(int)
    assert np.abs(before[:, 3:] - after[:, :-3]).max() <= 1 < np.abs(before - after).mean()
    assert set(recording.truth.object_ids) == {0}


@pytest.mark.parametrize("change", ["camera.shake_deg=1", "backdrop.noise=0.05"])
def test_a_still_scene_is_silent_until_the_camera_shakes_or_the_wall_flickers(lone, change):
    assert not len(record(lone(), Clip(duration_s=0.02)).events)
    assert len(record(lone([change]), Clip(duration_s=0.02)).events) > 100


def test_a_placed_camera_centres_what_it_looks_at(lone, still):
    for position in [200, 90, -100], [10, 300, 0]:
        camera = {"camera.position": position, "camera.look_at": [10, 5, 0]}
        scenario = lone(camera, shapes=["sphere"], initial_position={"mean": [10, 5, 0]})
        centre = np.argwhere(still(scenario, "ids")["ids"][0]).mean(axis=0)
        assert centre == pytest.approx([63.5, 63.5], abs=0.3)


def test_bands_do_not_show(monkeypatch):
    scenario, clip = load_scenario("swarm", ["camera.width=131"]), Clip(duration_s=0.05)
    whole = record(scenario, clip).events
    monkeypatch.setattr(raster, "_BAND_SAMPLES", 5000)
    np.testing.assert_array_equal(record(scenario, clip).events, whole)


@pytest.mark.parametrize("suffix", ["obj", "STL", "glb", "ply"])
@pytest.mark.parametrize("flaw", [None, "inside out", "open"])
def test_a_users_mesh_looks_like_the_built_in_one(lone, still, tmp_path, suffix, flaw):
    box = trimesh.creation.box([7, 7, 7]).apply_translation([1000, 0, 0])
    if flaw:
        box.invert()
    if flaw == "open":
        box.update_faces(box.triangles_center[:, 2] > -3)
    box.export(path := tmp_path / f"my böx.{suffix}", suffix.lower())
    view = {"light.ambient": 0.3, "objects.it.initial_rotation.mean": [20, 30, 0]}
    own = lone(view | {"meshes.box": path, "objects.it.shapes": ["box"]})
    difference = still(own, "frames")["frames"] * 1.0 - still(lone(view), "frames")["frames"]
    assert np.abs(difference).mean() < 0.05


@pytest.mark.parametrize("name", ["empty.obj", "junk.glb", "notes.txt"])
def test_a_bad_mesh_is_named(lone, tmp_path, name):
    (tmp_path / name).write_text("# nothing here\n")
    with pytest.raises(OddspikeError, match=name):
        record(lone({"meshes.mine": tmp_path / name, "objects.it.shapes": ["mine"]}))


@pytest.mark.parametrize(("name", "samples"), [("swarm", 4), ("plaza", 1)])
def test_the_renderers_agree(egl, name, samples):
    camera = {"camera.samples": samples, "camera.frame_us": 20_000, "camera.width": 150}
    extras = {"extras": {"keep": ["ids", "frames", "depth"], "every_us": 1}}
    scenario, clip = load_scenario(name, camera | extras), Clip(duration_s=0.1)
    ours, theirs = (record(scenario, clip, renderer) for renderer in ("numba", "pyrender"))
    a, b = ours.truth.extras, theirs.truth.extras
    assert (a["ids"] == b["ids"]).mean() >= 0.999
    seen = (a["ids"] > 0) | (b["ids"] > 0)
    assert (a["ids"] == b["ids"])[seen].mean() >= 0.99
    assert np.abs(a["frames"] * 1.0 - b["frames"])[seen].mean() < 8
    assert np.median(np.abs(a["depth"][seen] / b["depth"][seen] - 1)) < 1e-3
    assert len(theirs.events) == pytest.approx(len(ours.events), rel=0.1)


def test_without_egl_the_packages_are_named(lone, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyrender", None)
    with pytest.raises(OddspikeError, match="apt install libegl1"):
        record(lone(), renderer="pyrender")
