"""Cutting normal recordings into bounded pieces, and setting a fifth aside for the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddspike.recording import WINDOW_US

HELD_OUT_SHARE = 0.2
MAX_PIECE_WINDOWS = 240
MAX_PIECE_EVENTS = 10_000_000
"""A piece is longer than this only if it is a single window."""
_ENOUGH_PIECES = 10
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, order=True)
class Piece:
    """The windows from ``first`` up to ``stop`` of one recording."""

    recording: int
    first: int
    stop: int
    busy: bool = True
    """False for a quiet stretch between spells of activity."""

    def __len__(self) -> int:
        return self.stop - self.first


def duration_s(pieces: Sequence[Piece]) -> float:
    return sum(map(len, pieces)) * WINDOW_US / 1e6


def runs(recording: int, chosen: np.ndarray) -> list[Piece]:
    """The unbroken stretches of a recording, given whether each window is chosen."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    return [Piece(recording, first, stop) for first, stop in edges.reshape(-1, 2).tolist()]


def cut(span: Piece, offsets: np.ndarray) -> list[Piece]:
    """Nearly equal pieces of a stretch, given the number of events before each window."""
    pending, pieces = [span], []
    while pending:
        piece = pending.pop()
        n_events = int(offsets[piece.stop] - offsets[piece.first])
        n_parts = max(-(-len(piece) // MAX_PIECE_WINDOWS), -(-n_events // MAX_PIECE_EVENTS))
        n_parts = min(n_parts, len(piece))
        if n_parts == 1:
            pieces.append(piece)
            continue
        edges = [piece.first + len(piece) * i // n_parts for i in range(n_parts + 1)]
        pending += [
            replace(span, first=edges[i], stop=edges[i + 1]) for i in reversed(range(n_parts))
        ]
    return pieces


def set_aside(pieces: Sequence[Piece]) -> tuple[list[Piece], list[Piece]]:
    """Pieces to train on, and pieces for the threshold. Every model and seed gets the same.

    The busy pieces give a fifth, and so do the quiet ones. Among many pieces, whole ones are held
    out. Among a few, that would take a large part of all that the model knows, so each gives up a
    stretch.
    """
    training: list[Piece] = []
    held_out: list[Piece] = []
    for busy in {piece.busy for piece in pieces}:
        alike = [piece for piece in pieces if piece.busy == busy]
        plenty = max(map(len, alike)) * _ENOUGH_PIECES <= sum(map(len, alike))
        kept, held = _whole_pieces(alike) if plenty else _stretches(alike)
        training += kept
        held_out += held
    return sorted(training), sorted(held_out)


def _whole_pieces(pieces: Sequence[Piece]) -> tuple[list[Piece], list[Piece]]:
    # Unlike every fifth, this order spreads evenly without falling in step with a cycle of takes.
    order = np.argsort((np.arange(len(pieces)) + 1) * _GOLDEN % 1)
    sums = np.cumsum([len(pieces[i]) for i in order])
    n_held = int(np.abs(sums - HELD_OUT_SHARE * sums[-1]).argmin()) + 1
    return [pieces[i] for i in sorted(order[n_held:])], [pieces[i] for i in sorted(order[:n_held])]


def _stretches(pieces: Sequence[Piece]) -> tuple[list[Piece], list[Piece]]:
    owed = np.round(HELD_OUT_SHARE * np.cumsum([0, *map(len, pieces)])).astype(int)
    training, held_out = [], []
    for i, (piece, n_held) in enumerate(zip(pieces, np.diff(owed).tolist(), strict=True)):
        if n_held == 0:
            training.append(piece)
            continue
        # Each piece gives a different phase of itself, as recordings often begin and end alike.
        n_left = len(piece) - n_held
        before = round(n_left * (i + 0.5) / len(pieces))
        if min(before, n_left - before) < n_held:  # leave no very short piece
            before = 0 if 2 * before < n_left else n_left
        held = replace(piece, first=piece.first + before, stop=piece.first + before + n_held)
        held_out.append(held)
        training += [replace(piece, stop=held.first), replace(piece, first=held.stop)]
    return [piece for piece in training if len(piece)], held_out
