"""The error figure is neither flattered nor condemned by what does not matter."""

import numpy as np
import pytest

from gatewright.passes.accuracy.figure import EXACT_DB, Figure

RANDOM = np.random.default_rng(0)


def figure_of(source, compiled, squashed=False, shuffled=()):
    figure = Figure.of([{"y": y} for y in source], [{"y": y} for y in shuffled], {"y"} if squashed else set())
    for wanted, found in zip(source, compiled, strict=True):
        figure.add({"y": wanted}, {"y": found})
    return figure.by_output()["y"]


def noisy(values, decibels):
    return values + RANDOM.normal(size=values.shape) * 10 ** (-decibels / 20)


@pytest.mark.parametrize("shape", [(1, 50), (1, 3, 8, 9), (1, 40, 6)])
@pytest.mark.parametrize("offset", [0, 1000])
def test_it_is_the_plain_ratio_whatever_the_offset(shape, offset):
    source = RANDOM.normal(size=(24, *shape)) + offset
    assert figure_of(source, noisy(source, 20)) == pytest.approx(20, abs=1)


def test_one_loud_sample_does_not_hide_the_others():
    source = RANDOM.normal(size=(16, 1, 50))
    source[3] *= 1000
    assert figure_of(source, noisy(source, 3)) < 7


def test_boxes_do_not_hide_their_scores():
    source = RANDOM.random((8, 1, 100, 6)) * [400, 400, 100, 100, 1, 1]
    ruined = source.copy()
    ruined[..., 4:] = 0.5
    assert figure_of(source, ruined, squashed=True) < 1
    assert figure_of(source, ruined) < 6


def test_a_grid_under_the_boxes_is_no_signal():
    grid, moves = np.arange(200.0).reshape(1, 100, 2) * 2, RANDOM.normal(size=(3, 8, 1, 100, 2))
    source, shuffled = grid + 8 * moves[:2]
    assert figure_of(source, source + 4.5 * moves[2], shuffled=shuffled) == pytest.approx(5, abs=1.5)
    # Boxes that hardly move are not ruined by a tenth of a pixel.
    source, shuffled = grid + 0.01 * moves[:2]
    assert figure_of(source, source + 0.1 * moves[2], shuffled=shuffled) > 25


def test_an_empty_score_map_is_no_fault_and_a_missed_detection_is():
    source = RANDOM.random((20, 1, 1, 64, 64)) * 0.002
    assert figure_of(source, source * 0, squashed=True) == EXACT_DB
    source[5, 0, 0, 9, 9] = 0.9
    assert figure_of(source, source * 0, squashed=True) < 1
    assert figure_of(source, np.rint(source * 255) / 255, squashed=True) > 40


def test_small_numbers_are_scores_only_after_a_sigmoid():
    source = RANDOM.random((8, 1, 1, 16, 16)) * 0.002
    assert figure_of(source, source * 0) < 0


def test_a_constant_channel_is_judged_by_the_others():
    source = RANDOM.normal(size=(8, 1, 4, 8, 9))
    source[:, :, 0] = 3
    assert figure_of(source, noisy(source, 30)) == pytest.approx(30, abs=1)


def test_infinity_fails_unless_the_source_has_it_too():
    source = RANDOM.normal(size=(24, 1, 4, 8, 9))
    found = source.copy()
    found[0, 0, 0, 0, 0] = -np.inf
    assert figure_of(source, found) < 0
    assert figure_of(found, found) == EXACT_DB
