"""Redraw the animations of docs/gallery.md: python benchmarks/gallery.py [NAME ...]"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from oddspike.recording import Recording
from oddspike.report.animations.pictures import BACKDROP, TRUTH
from oddspike.simulator import BENCHMARK, SHAPES, Clip, load_scenario, record, shape_clips

FOLDER = Path(__file__).parents[1] / "docs" / "images"
STEP_US, EXPOSURE_US, LEVELS, CAPTION_PX = 80_000, 30_000, 8, 14
KEEP = {"extras": {"keep": ["frames", "masks", "ids"], "every_us": STEP_US}}
ACTIONS = ("get-up", "pick-up", "throw", "turn", "cross-arms", "tie-shoe")
_RAMP = np.linspace(0.3, 1, LEVELS)[:, None]
_DARK, _PINK = (np.array(ImageColor.getrgb(colour)) for colour in (BACKDROP, TRUTH))
PALETTE = np.vstack([_DARK, _RAMP * np.full(3, 255), _RAMP * _PINK]).astype(np.uint8)
"""The backdrop, then greys, then the shades of an anomalous agent."""


def picture(clip: Recording) -> np.ndarray:
    """The rendered frames, less the wall's texture, as indices of the palette."""
    extras = clip.truth.extras
    shade = 1 + extras["frames"] // (256 // LEVELS)
    return np.where(extras["ids"] > 0, shade + LEVELS * extras["masks"], 0).astype(np.uint8)


def events(clip: Recording) -> np.ndarray:
    """The events just before each frame: light for ON and dark for OFF."""
    frames = np.zeros_like(clip.truth.extras["frames"])
    step, within_us = np.divmod(clip.events["t"], STEP_US)
    shown = (within_us >= STEP_US - EXPOSURE_US) & (step < len(frames))
    colour = np.where(clip.events["p"], LEVELS, 2) + LEVELS * clip.truth.anomalous
    frames[step[shown], clip.events["y"][shown], clip.events["x"][shown]] = colour[shown]
    return frames


def tile(caption: str, *panels: np.ndarray) -> np.ndarray:
    ruled = [np.pad(panel, ((0, 0), (1, 0), (0, 0)), constant_values=1) for panel in panels]
    body = np.concatenate(ruled, axis=1)
    title = Image.new("L", (body.shape[2], CAPTION_PX))
    pen = ImageDraw.Draw(title)
    pen.fontmode = "1"
    pen.text((3, 1), caption, LEVELS)
    titled = np.concatenate([np.tile(np.asarray(title), (len(body), 1, 1)), body], axis=1)
    return np.pad(titled, ((0, 0), (1, 1), (1, 1)), constant_values=1)


def grid(tiles: list[np.ndarray], across: int) -> list[Image.Image]:
    rows = [np.concatenate(tiles[i : i + across], axis=2) for i in range(0, len(tiles), across)]
    images = [Image.fromarray(frame) for frame in np.concatenate(rows, axis=1)]
    for image in images:
        image.putpalette(PALETTE.tobytes())
    return images


def kinds(name: str, changes: dict | None = None, across: int = 4) -> list[Image.Image]:
    """The first validation clip of each kind, and a normal one if it fills the last row."""
    scenario = load_scenario(name, KEEP | (changes or {}))
    names = ["normal"] * (len(scenario.anomalies) % across > 0) + list(scenario.anomalies)
    clips = {kind: record(scenario, Clip(kind, split="val")) for kind in names}
    return grid([tile(kind, picture(clip), events(clip)) for kind, clip in clips.items()], across)


def actions() -> list[Image.Image]:
    close_up = {"camera.fov_deg": 18, "camera.frame_us": 4000, "dataset.clip_s": 3}
    alone = {"figures.people.count": 1, "figures.people.depth": 0}
    return kinds("plaza", close_up | alone | {"anomalies": {a: {"action": a} for a in ACTIONS}}, 6)


def street() -> list[Image.Image]:
    clip = record(load_scenario("street", KEEP | {"camera.frame_us": 5000}), Clip("fall", 1))
    return grid([tile("street: fall", picture(clip)), tile("events", events(clip))], 2)


def shapes() -> list[Image.Image]:
    small = {"camera.width": 84, "camera.height": 84, "camera.frame_us": STEP_US}
    clips = shape_clips(1, overrides=KEEP | small | {"dataset.clip_s": 2.4})
    return grid([tile(list(SHAPES)[label], picture(clip)) for clip, label in clips], 6)


def p_values() -> list[Image.Image]:
    small = {"camera.width": 400, "camera.height": 225, "camera.frame_us": STEP_US}
    changes = {"extras": {"keep": ["p_view"], "every_us": STEP_US}, "labels.threshold": 0.1}
    clip = record(load_scenario("antshapes", small | changes), Clip("free", duration_s=2.4))
    frames = clip.truth.extras["p_view"]
    colours = Image.fromarray(np.vstack(frames)).quantize(48, Image.Quantize.MAXCOVERAGE)
    return [Image.fromarray(f).quantize(palette=colours, dither=Image.Dither.NONE) for f in frames]


if __name__ == "__main__":
    others = {part.__name__.replace("_", "-"): part for part in (actions, street, shapes, p_values)}
    for name in sys.argv[1:] or [*BENCHMARK, *others]:
        first, *rest = others[name]() if name in others else kinds(name)
        path = FOLDER / f"gallery-{name}.gif"
        first.save(path, save_all=True, append_images=rest, duration=STEP_US // 1000, loop=0)
        print(path.name, f"{path.stat().st_size / 1e3:.0f} kB")
