"""Distributions from scores that can be negative."""

import numpy as np
from scipy.special import softmax


def soften(scores: np.ndarray) -> np.ndarray:
    """A softmax in units of the scores' typical spread. In their order, but uncalibrated."""
    centered = scores - scores.mean(axis=1, keepdims=True)
    centered /= np.abs(centered).max() or 1
    return softmax(centered / (np.sqrt(np.mean(centered**2)) or 1), axis=1)
