"""A dense inverse without subtraction, for small systems and complete graphs.

Every entry comes out with a small relative error, however widely the weights range
(Grassmann, Taksar and Heyman's device).
"""

import numpy as np

from labelgraph._kernels.coarsening import eliminate

# Up to this size, plain elimination is quicker than splitting into matrix products.
_SCALAR_ROWS = 48


def invert(transitions: np.ndarray, leak: np.ndarray) -> np.ndarray:
    """(I - P)⁻¹, where the rows of P sum to 1 - leak. The diagonal of P is implied by that."""
    if len(leak) <= _SCALAR_ROWS:
        return eliminate(transitions, leak)
    half = len(leak) // 2
    onward, back = transitions[:half, half:], transitions[half:, :half]
    first = invert(transitions[:half, :half], leak[:half] + onward.sum(axis=1))
    exits, returns = first @ onward, back @ first
    inverse = np.empty_like(transitions)
    inverse[half:, half:] = second = invert(
        transitions[half:, half:] + back @ exits, leak[half:] + returns @ leak[:half]
    )
    inverse[:half, half:] = exits @ second
    inverse[half:, :half] = second @ returns
    inverse[:half, :half] = first + inverse[:half, half:] @ returns
    return inverse
