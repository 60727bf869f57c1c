"""The simulator's speed, in CPU time on one thread.

python benchmarks/simulator.py renderers   numba beside pyrender, on the same frames
python benchmarks/simulator.py datasets    `oddspike simulate` on the benchmark scenarios
python benchmarks/simulator.py memory      peak memory against the length of a clip
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from oddspike.simulator import BENCHMARK, Clip, load_scenario
from oddspike.simulator.agents.spawner import Spawner
from oddspike.simulator.geometry.frustum import Frustum
from oddspike.simulator.rendering.gl import camera_pose, gl_mesh, lit_scene, open_pyrender
from oddspike.simulator.rendering.raster import Rasteriser
from oddspike.simulator.rendering.renderer import Part

SIZES = ((128, 128), (346, 260), (1280, 720))
N_FRAMES = 200
Draw = Callable[[int], Any]


class Shot:
    """Consecutive 1 ms frames of the swarm scenario: all twelve shapes, four samples a pixel."""

    def __init__(self, width: int, height: int, n_objects: int) -> None:
        changes = {"camera.width": width, "camera.height": height, "objects.swarm.count": n_objects}
        self.scenario = load_scenario("swarm", changes)
        self.frustum = Frustum(self.scenario)
        spawner = Spawner(self.scenario, Clip(), self.frustum, 0.0)
        agents = [(track.agent, track.poses[0, 0]) for track in spawner.tracks(np.zeros(1))]
        self.parts = [agent.parts[0] for agent, _ in agents]
        self.poses = np.hstack([agent.poses(np.arange(N_FRAMES) / 1e3) for agent, _ in agents])
        self.poses[..., 3] += np.array([pose[:, 3] for _, pose in agents]) - self.poses[0, ..., 3]
        last_row = np.broadcast_to([0.0, 0, 0, 1], (N_FRAMES, n_objects, 1, 4))
        self.matrices = np.concatenate([self.poses, last_row], axis=2)
        self.view = self.frustum.views(np.zeros(1), np.zeros((3, 3)))[0]


def numba_path(shot: Shot) -> Draw:
    """Gives the image, and also ids, depth, visible areas and the changed pixels."""
    renderer, area = Rasteriser(shot.scenario, shot.frustum), np.zeros(len(shot.parts), np.int32)
    renderer.load(shot.parts, np.arange(1, len(area) + 1, dtype=np.int32))
    renderer.draw(shot.poses[0], shot.view, np.zeros_like(renderer.frame.image), area)
    return lambda i: renderer.draw(shot.poses[i], shot.view, None, area)


def _scene(shot: Shot, pyrender: Any) -> Any:
    scene = lit_scene(pyrender, shot.scenario, shot.frustum)
    scene.set_pose(scene.main_camera_node, camera_pose(shot.view))
    return scene


def nodes_path(shot: Shot, pyrender: Any, target: Any) -> Draw:
    """pyrender as designed: meshes uploaded once, a node for each object, one lit pass, no ids."""
    scene = _scene(shot, pyrender)
    nodes = [scene.add(gl_mesh(pyrender, part)) for part in shot.parts]

    def draw(i: int) -> Any:
        for node, matrix in zip(nodes, shot.matrices[i], strict=True):
            scene.set_pose(node, matrix)
        return target.render(scene)

    return draw


def instanced_path(shot: Shot, pyrender: Any, target: Any) -> Draw:
    """One draw call for each shape. All objects are equally bright, and there are no ids."""
    scene, meshes = _scene(shot, pyrender), [part.mesh for part in shot.parts]
    users = {mesh: [i for i, m in enumerate(meshes) if m is mesh] for mesh in meshes}
    primitives = {mesh: gl_mesh(pyrender, Part(mesh, 0.8)).primitives[0] for mesh in users}

    def draw(i: int) -> Any:
        batch = [
            pyrender.Primitive(
                p.positions,
                p.normals,
                indices=p.indices,
                material=p.material,
                poses=shot.matrices[i, users[mesh]],
            )
            for mesh, p in primitives.items()
        ]
        return _render_once(scene, target, pyrender.Mesh(batch), 0)

    return draw


def merged_path(shot: Shot, pyrender: Any, target: Any) -> Draw:
    """numpy moves and lights every vertex, and one unlit draw call fills the triangles. No ids."""
    scene, meshes = _scene(shot, pyrender), [part.mesh for part in shot.parts]
    users = {mesh: [i for i, m in enumerate(meshes) if m is mesh] for mesh in meshes}
    ordered = [mesh for mesh, own in users.items() for _ in own]
    firsts = np.cumsum([0, *(len(mesh.points) for mesh in ordered)])
    faces = np.vstack([mesh.faces + first for mesh, first in zip(ordered, firsts, strict=False)])
    faces, material = faces.astype(np.float32), pyrender.MetallicRoughnessMaterial()

    def draw(i: int) -> Any:
        points, shades = [], []
        for mesh, own in users.items():
            turn, position = shot.poses[i, own, :, :3], shot.poses[i, own, None, :, 3]
            points.append((mesh.points @ turn.transpose(0, 2, 1) + position).reshape(-1, 3))
            shades.append((0.5 + 0.05 * turn[:, 2] @ mesh.normals.T).ravel())
        colours = np.ones((firsts[-1], 4), np.float32)
        colours[:, :3] = np.concatenate(shades)[:, None]
        batch = pyrender.Primitive(
            np.vstack(points), color_0=colours, indices=faces, material=material
        )
        return _render_once(scene, target, pyrender.Mesh([batch]), pyrender.RenderFlags.FLAT)

    return draw


def _render_once(scene: Any, target: Any, mesh: Any, flags: int) -> Any:
    node = scene.add(mesh)
    picture = target.render(scene, flags)
    scene.remove_node(node)
    return picture


def frames_per_s(draw: Draw, budget_s: float = 0.5) -> float:
    draw(0)
    began_s, n = time.process_time(), 0
    while n < 3 or time.process_time() - began_s < budget_s:
        n += 1
        draw(n % N_FRAMES)
    return n / (time.process_time() - began_s)


def renderers() -> None:
    os.environ["LP_NUM_THREADS"] = "0"  # Mesa's software renderer, on the calling thread
    print("| sensor | objects | numba | nodes | instanced | merged | × nodes | × best |")
    for width, height in SIZES:
        pyrender, target = open_pyrender(width, height)
        for n_objects in (16, 256):
            shot = Shot(width, height, n_objects)
            ours = frames_per_s(numba_path(shot))
            paths = nodes_path, instanced_path, merged_path
            theirs = [frames_per_s(path(shot, pyrender, target)) for path in paths]
            cells = [f"{width}×{height}", n_objects, f"{ours:,.0f}", *(f"{r:.1f}" for r in theirs)]
            cells += [f"{ours / theirs[0]:.0f}", f"{ours / max(theirs):.0f}"]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
        target.delete()


def _simulate(name: str, *options: str) -> tuple[float, float, float]:
    """The seconds recorded, the CPU seconds and the peak megabytes of one command."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "oddspike.cli", "simulate", name, "--out", folder]
        command += ["--workers", "1", "--json", *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            recorded_s = json.load(process.stdout)["recorded_s"]
            usage = os.wait4(process.pid, 0)[2]
    return recorded_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def _one_clip(seconds: float) -> list[str]:
    amounts = f"train_s={seconds}", f"train_clip_s={seconds}", "clips_per_kind=0", "normal_clips=0"
    return [f"--set=dataset.{amount}" for amount in amounts]


def datasets() -> None:
    _simulate("conveyor", *_one_clip(1))  # compiles the kernels, if need be
    print("| scenario | recorded s | CPU s | recorded s for each CPU s | peak MB |")
    for name in BENCHMARK:
        recorded_s, cpu_s, peak_mb = _simulate(name)
        cells = f"{recorded_s:.0f} | {cpu_s:.0f} | {recorded_s / cpu_s:.1f} | {peak_mb:.0f}"
        print(f"| {name} | {cells} |", flush=True)


def memory() -> None:
    print("| clip s | CPU s | peak MB |")
    for seconds in (6, 60, 600):
        _, cpu_s, peak_mb = _simulate("conveyor", *_one_clip(seconds))
        print(f"| {seconds} | {cpu_s:.1f} | {peak_mb:.0f} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (renderers, datasets, memory)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
