"""A recording as a GIF, with its truth and a detector's map, score and alarms laid over it."""

import base64
import io
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib import get_data_path
from PIL import Image, ImageDraw, ImageFont

from oddspike.errors import OddspikeError
from oddspike.files import atomic
from oddspike.recording import Recording
from oddspike.report.animations.frame_buffer import MAX_SIDE_PX, FrameBuffer
from oddspike.report.animations.pictures import (
    ALARM,
    BACKDROP,
    BRIGHTER,
    TRUTH,
    alarm_level,
    blend,
    glow,
    paint,
    palette,
)
from oddspike.scores import Scores

_FRAME_MS = 50
_MIN_WIDTH_PX, _MARGIN_PX, _CAPTION_PX, _BAND_PX, _CHART_PX = 320, 8, 26, 6, 44
_FAINT, _SOFT = (tuple(blend(BACKDROP, BRIGHTER, a).astype(int).tolist()) for a in (0.2, 0.6))


@dataclass(frozen=True)
class Animation:
    """A GIF, which plays by itself in Jupyter."""

    gif: bytes = field(repr=False)
    n_frames: int

    def save(self, path: Path | str, force: bool = False) -> None:
        """Write the GIF to ``path``. It replaces another file only with ``force``."""
        with atomic(Path(path), force) as draft:
            draft.write_bytes(self.gif)

    def _repr_html_(self) -> str:
        data = base64.b64encode(self.gif).decode()
        return f'<img alt="An event recording" src="data:image/gif;base64,{data}">'


def animate(
    recording: Recording, scores: Scores | None = None, threshold: float | None = None
) -> Animation:
    """Animate a ``recording`` that is in memory, with its truth.

    ``scores`` must cover all of it, as ``Detector.score`` gives them. ``threshold`` is the score
    above which an alarm starts, and is drawn on the timeline.
    """
    truth = recording.truth
    span_us = (0, recording.duration_us)
    buffer = FrameBuffer(
        recording.sensor_size, recording.start_us, span_us, truth.intervals if truth else ()
    )
    if scores is not None:
        buffer.add_scores(scores)
        if len(buffer.maps) < len(buffer):
            raise OddspikeError("the scores do not cover this recording. Give its own, in full.")
    buffer.add_events(recording.events, truth.anomalous if truth else None)
    return render_gif(buffer, threshold)


def render_gif(buffer: FrameBuffer, threshold: float | None = None) -> Animation:
    """Draw the frames of a filled ``buffer``, with a line at the alarm's ``threshold`` if given."""
    screen = _Screen(buffer, threshold)
    frames = (screen.frame(slot) for slot in range(len(buffer)))
    gif = io.BytesIO()
    next(frames).save(
        gif, "GIF", save_all=True, append_images=frames, duration=_FRAME_MS, loop=0, optimize=False
    )
    return Animation(gif.getvalue(), len(buffer))


class _Screen:
    """The picture, a caption under it, and a timeline under that."""

    def __init__(self, buffer: FrameBuffer, threshold: float | None) -> None:
        self._buffer, self._threshold = buffer, threshold
        _, rows, cols = buffer.codes.shape
        zoom = MAX_SIDE_PX // max(rows, cols)
        self._size = (cols * zoom, rows * zoom)
        self._width = max(cols * zoom, _MIN_WIDTH_PX)
        self._top = rows * zoom + _CAPTION_PX
        self._bottom = self._top + _BAND_PX + (_CHART_PX if buffer.maps else 0)
        self._font = ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 13)
        self._background = Image.new("RGB", (self._width, self._bottom + _MARGIN_PX), BACKDROP)
        self._draw_timeline(ImageDraw.Draw(self._background))
        ramps = [
            blend(BACKDROP, ink, a / 10) for ink in (BRIGHTER, TRUTH, ALARM) for a in range(11)
        ]
        self._palette = Image.new("P", (1, 1))
        self._palette.putpalette(np.concatenate([palette(), ramps]).astype(np.uint8).tobytes())
        if buffer.maps:
            self._alarm_level = alarm_level(
                buffer.score, buffer.score.max() if threshold is None else threshold
            )

    def frame(self, slot: int) -> Image.Image:
        buffer, canvas = self._buffer, self._background.copy()
        heat = np.zeros(buffer.codes[slot].shape)
        if slot in buffer.maps:
            heat = (
                glow(buffer.maps[slot], buffer.map_cells_per_dot, heat.shape)
                * self._alarm_level[slot]
            )
        picture = paint(buffer.codes[slot], heat).resize(self._size, Image.Resampling.NEAREST)
        canvas.paste(picture, ((self._width - self._size[0]) // 2, 0))
        draw = ImageDraw.Draw(canvas)
        if buffer.alarm[slot]:
            draw.rectangle((0, 0, self._width - 1, self._size[1] - 1), outline=ALARM, width=3)
        self._draw_caption(draw, slot)
        x = self._x(buffer.shown_us[slot])
        draw.line((x, self._top - 2, x, self._bottom + 2), BRIGHTER)
        return canvas.quantize(palette=self._palette, dither=Image.Dither.NONE)

    def _x(self, t_us: float) -> float:
        return float(np.interp(t_us, self._buffer.span_us, (_MARGIN_PX, self._width - _MARGIN_PX)))

    def _draw_caption(self, draw: ImageDraw.ImageDraw, slot: int) -> None:
        buffer, y = self._buffer, self._top - _CAPTION_PX // 2
        digits = 2 if buffer.frame_us >= 10_000 else 4 if buffer.frame_us >= 100 else 6
        clock = f"{buffer.shown_us[slot] / 1e6:.{digits}f} s"
        if buffer.slot_us != _FRAME_MS * 1000:
            clock += f" ({buffer.slot_us / (_FRAME_MS * 1000):.3g}×)"
        draw.text((_MARGIN_PX, y), clock, _SOFT, self._font, "lm")
        kinds = " ".join(", ".join(buffer.kinds(slot)).split())
        draw.text((self._width / 2, y), kinds[:18], TRUTH, self._font, "mm")
        if slot in buffer.maps:
            word, ink = ("ALARM", ALARM) if buffer.alarm[slot] else ("score", _SOFT)
            text = f"{word} {buffer.score[slot]:.3g}"
            draw.text((self._width - _MARGIN_PX, y), text, ink, self._font, "rm")

    def _draw_timeline(self, draw: ImageDraw.ImageDraw) -> None:
        buffer, band = self._buffer, (self._top, self._top + _BAND_PX - 1)
        start_us, end_us = buffer.span_us
        draw.rectangle((self._x(start_us), band[0], self._x(end_us), band[1]), _FAINT)
        for i in buffer.intervals:
            if max(i.start_us, start_us) < min(i.end_us, end_us):
                draw.rectangle((self._x(i.start_us), band[0], self._x(i.end_us), band[1]), TRUTH)
        if not buffer.maps:
            return
        levels = [*buffer.score, *([] if self._threshold is None else [self._threshold])]
        y = np.interp(levels, (min(levels), max(levels)), (self._bottom, band[1] + 5)).tolist()
        if self._threshold is not None:
            draw.line((self._x(start_us), y[-1], self._x(end_us), y[-1]), _FAINT)
        points = [(self._x(t_us), y[slot]) for slot, t_us in enumerate(buffer.shown_us.tolist())]
        for slot, point in enumerate(points):
            ink, width = (ALARM, 2) if buffer.alarm[slot] else (_SOFT, 1)
            draw.line([points[max(slot - 1, 0)], point], ink, width)
