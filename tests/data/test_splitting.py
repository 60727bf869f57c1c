import numpy as np
import pytest

from oddspike.data.streaming import splitting as pieces
from oddspike.data.streaming.splitting import Piece, cut, set_aside


def windows(some):
    return [(piece.recording, w) for piece in some for w in range(piece.first, piece.stop)]


def pieces_of(lengths):
    spans = [Piece(i, 0, n) for i, n in enumerate(lengths) if n]
    return [piece for span in spans for piece in cut(span, np.arange(span.stop + 1))]


@pytest.mark.parametrize("seed", range(60))
def test_every_window_is_either_trained_on_or_held_out(seed):
    rng = np.random.default_rng(seed)
    lengths = [5, *rng.integers(0, rng.choice([3, 30, 300, 3000]), rng.choice([1, 2, 9, 100]))]
    training, held_out = set_aside(pieces_of(lengths))
    everything = [(i, w) for i, n in enumerate(lengths) for w in range(n)]
    assert sorted(windows(training) + windows(held_out)) == everything
    assert 0.14 <= len(windows(held_out)) / len(everything) <= 0.26
    assert all(0 < len(piece) <= pieces.MAX_PIECE_WINDOWS for piece in training + held_out)


def test_two_short_files_each_give_a_stretch_from_another_part():
    _, held_out = set_aside(pieces_of([100, 100]))
    assert held_out == [Piece(0, 20, 40), Piece(1, 60, 80)]


def test_one_long_file_gives_stretches_from_all_along_it():
    _, held_out = set_aside(pieces_of([72_000]))
    assert np.diff([0, *(piece.first for piece in held_out), 72_000]).max() <= 8 * 240


def test_many_clips_stay_whole_and_no_step_of_a_cycle_is_lost():
    training, held_out = set_aside(pieces_of([80] * 300))
    assert {len(piece) for piece in training + held_out} == {80}
    assert len(held_out) == 60
    assert {piece.recording % 5 for piece in held_out} == set(range(5))


def test_a_burst_is_cut_finer_than_the_quiet_around_it():
    counts = np.ones(200, np.int64)
    counts[50:60] = pieces.MAX_PIECE_EVENTS // 3
    counts[100] = 2 * pieces.MAX_PIECE_EVENTS
    found = cut(Piece(0, 0, 200), np.cumsum([0, *counts]))
    assert windows(found) == [(0, w) for w in range(200)]
    too_many = [p for p in found if counts[p.first : p.stop].sum() > pieces.MAX_PIECE_EVENTS]
    assert too_many == [Piece(0, 100, 101)]
