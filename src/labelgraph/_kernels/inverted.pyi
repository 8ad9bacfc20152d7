from numpy import ndarray

class Postings:
    def __init__(
        self,
        indptr: ndarray,
        indices: ndarray,
        values: ndarray,
        tier_starts: ndarray,
        rows: ndarray,
        weights: ndarray,
        first_tier: ndarray,
        top_level: ndarray,
        half_lengths: ndarray,
        by_length: ndarray,
    ) -> None: ...
    def shortlist(
        self,
        indptr: ndarray,
        indices: ndarray,
        values: ndarray,
        levels: ndarray,
        budget: int,
        n_candidates: int,
        keep: int,
    ) -> ndarray: ...
