"""Scores against labels. Each takes one picture at a time."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from gatewright.vision.boxes import Boxes, iou

FAINTEST = 0.01  # average precision follows the ranking down to this score
MATCH_IOU = 0.5
COCO_IOUS = tuple(np.arange(10, 20) / 20)
UNLABELLED = -1  # a pixel of a mask that counts for no class

Filter = Callable[[Boxes], np.ndarray]


def all_boxes(boxes: Boxes) -> np.ndarray:
    return np.ones(len(boxes), bool)


class TopOne:
    """The share of pictures whose best class is the labelled one."""

    def __init__(self) -> None:
        self._right = self._pictures = 0

    def add(self, label: int, found: int) -> None:
        self._right, self._pictures = self._right + (label == found), self._pictures + 1

    def result(self) -> float | None:
        return self._right / self._pictures if self._pictures else None


class MaskIou:
    """Intersection over union of all pictures together, averaged over the classes but the background, 0."""

    def __init__(self) -> None:
        self._common: Counter[int] = Counter()
        self._either: Counter[int] = Counter()

    def add(self, label: np.ndarray, found: np.ndarray) -> None:
        label, found = label[label != UNLABELLED], found[label != UNLABELLED]
        for counter, classes in (
            (self._common, [label[label == found]]),
            (self._either, [label, found[label != found]]),
        ):
            for each in classes:
                counter.update(dict(enumerate(np.bincount(each).tolist())))

    def result(self) -> float | None:
        shares = [self._common[kind] / count for kind, count in self._either.items() if kind and count]
        return float(np.mean(shares)) if shares else None


class AveragePrecision:
    """The mean over the labelled classes and over `ious`. It keeps only a score and a flag for each box."""

    def __init__(self, ious: Sequence[float] = (MATCH_IOU,)) -> None:
        self._ious = ious
        self._labels: Counter[int] = Counter()
        self._ranked: dict[tuple[float, int], tuple[array, array]] = defaultdict(
            lambda: (array("f"), array("b"))
        )

    def add(self, labels: Boxes, found: Boxes, matters: Filter = all_boxes) -> None:
        """`found` is suppressed, with the highest score first.

        `matters` marks the boxes of the sizes to score. As in COCO's size ranges, other labels need not be
        found, and neither a detection of one nor a stray box of such a size counts against the model.
        """
        wanted, counts = matters(labels), matters(found)
        self._labels.update(labels.classes[wanted].tolist())
        overlaps = overlaps_of(found, labels)
        for least in self._ious:
            hits = match(overlaps * wanted, least)
            for index in np.flatnonzero(hits | (counts & ~(overlaps[:, ~wanted] >= least).any(axis=1))):
                scores, flags = self._ranked[least, int(found.classes[index])]
                scores.append(found.scores[index])
                flags.append(bool(hits[index]))

    def result(self) -> float | None:
        precisions = [
            _area(*self._ranked[least, kind], count)
            for kind, count in self._labels.items()
            for least in self._ious
        ]
        return float(np.mean(precisions)) if precisions else None


def overlaps_of(found: Boxes, labels: Boxes) -> np.ndarray:
    """Their IoU, and 0 between boxes of different classes."""
    return iou(found.corners, labels.corners) * (found.classes[:, None] == labels.classes)


def match(overlaps: np.ndarray, least: float) -> np.ndarray:
    """Which detections are hits, as each in turn takes the free label that it overlaps most."""
    hits, free = np.zeros(len(overlaps), bool), np.ones(overlaps.shape[1], bool)
    for index in np.flatnonzero((overlaps >= least).any(axis=1)):
        best = (overlaps[index] * free).argmax()
        if free[best] and overlaps[index, best] >= least:
            hits[index], free[best] = True, False
    return hits


def _area(scores: array, hits: array, labels: int) -> float:
    """The area under the envelope of the precision-recall curve, at every point (PASCAL VOC from 2010).

    Detections of equal score enter together. 8-bit scores often tie, and the order of frames must not count.
    """
    _, level = np.unique(-np.array(scores), return_inverse=True)
    found = np.bincount(level, np.array(hits))
    precision = found.cumsum() / np.bincount(level).cumsum()
    return float((found * np.maximum.accumulate(precision[::-1])[::-1]).sum() / labels)
