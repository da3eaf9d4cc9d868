"""Separates an object's colors from those of a static background."""

import numpy as np
from jaxtyping import Float, UInt8

from dyg2t_robot.perception.labels import ColourModel, Mask
from dyg2t_robot.perception.morphology import dilate_mask

_SHADOW_GAINS = np.array([0.55, 0.65, 0.75, 0.85, 1.0, 1.0, 1.0])
_BACKGROUND_SAMPLE_COUNT = 15_000
_DISTINCT_PROBABILITY = 0.95
_MIN_DISTINCT_FRACTION = 0.25


class ColorClassifier:
    def __init__(self, rgb: UInt8[np.ndarray, "height width 3"], mask: Mask, background: Mask) -> None:
        """Learn from the pixels of `mask`, and from those of `background` with and without shadows."""
        pixels = np.flatnonzero(background)
        samples = rgb.reshape(-1, 3)[pixels[:: len(pixels) // _BACKGROUND_SAMPLE_COUNT + 1]]
        background_colors = (_SHADOW_GAINS[:, None, None] * samples).reshape(-1, 3).astype(np.uint8)
        self._model = ColourModel(object_colors := rgb[mask], background_colors)
        is_distinct = self._model.chance_of_object(object_colors) > _DISTINCT_PROBABILITY
        self.distinct_fraction = float(is_distinct.mean())
        if self.is_discriminative:
            # A mask takes in some table, whose colors must not count for the object.
            self._model = ColourModel(object_colors[is_distinct], background_colors)

    @property
    def is_discriminative(self) -> bool:
        return self.distinct_fraction > _MIN_DISTINCT_FRACTION

    def compute_probability(self, rgb: UInt8[np.ndarray, "*pixels 3"]) -> Float[np.ndarray, "*pixels"]:
        """Return the probability that each color is the object's. A color that neither has shown gets 0.5."""
        return self._model.chance_of_object(rgb)

    def find_distractors(
        self, rgb: UInt8[np.ndarray, "height width 3"], background: Mask, min_probability: float
    ) -> Mask:
        """Return the parts of `background` that have the object's colors."""
        return dilate_mask(background & (self.compute_probability(rgb) > min_probability), 1)
