"""The baseline that the networks replace: every pixel darker than one grey level is foreground."""

import numpy as np
from granules import HELD_OUT_SEEDS, TRAINING_SEEDS, Sample, foreground_iou, generate_data_set


def fit_threshold(samples: list[Sample]) -> int:
    """Try every grey level, and return the one with the best foreground IoU on the samples."""
    pictures, masks = map(np.stack, zip(*samples, strict=True))
    return max(range(256), key=lambda level: foreground_iou(pictures < level, masks))


def threshold_iou(level: int, samples: list[Sample]) -> float:
    return foreground_iou([picture < level for picture, _ in samples], [mask for _, mask in samples])


def main() -> None:
    level = fit_threshold(generate_data_set(TRAINING_SEEDS))
    iou = threshold_iou(level, generate_data_set(HELD_OUT_SEEDS))
    print(f"grey < {level}: held-out foreground IoU {iou:.3f}")


if __name__ == "__main__":
    main()
