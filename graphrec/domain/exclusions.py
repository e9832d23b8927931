"""What one eligibility rule excludes, and the mask of the items that several rules leave."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from graphrec.domain.arrays import Ints, Mask

type Coordinates = tuple[Ints, Ints]
"""The row indices and column indices of some entries of a matrix."""


class ExclusionMask(NamedTuple):
    """The (player, item) pairs that one rule excludes, with the rule's name and the reason shown to users.

    No rule needs a mask for each player: players share masks, and coordinates hold what is their own.
    """

    rule: str
    reason: str
    excluded: Coordinates | Mask
    """Coordinates in [`rows`, items], or a mask: [items], [`rows`, items], or with `mask_indices` [masks, items]."""
    rows: Ints | slice = slice(None)
    """The players to whom the rule applies: their distinct indices, or a slice of all."""
    mask_indices: Ints | None = None
    """[`rows`]: the row of `excluded` that applies to each player."""
    exceptions: Coordinates | None = None
    """The coordinates in [`rows`, items] to which the mask does not apply."""

    def find_excluded(self, items: Ints) -> Mask:
        """Return [`items`]: True for the item indices that are excluded for the only player."""
        if isinstance(self.excluded, tuple):
            return np.isin(items, self.excluded[1])
        mask_index = 0 if self.mask_indices is None else self.mask_indices[0]
        is_excluded: Mask = np.atleast_2d(self.excluded)[mask_index, items]
        if self.exceptions is not None:
            is_excluded &= ~np.isin(items, self.exceptions[1])
        return is_excluded

    def map_rows(self, rows: Ints | slice) -> ExclusionMask:
        """Return the same exclusion for a larger batch, in which this one's players are at `rows`."""
        return self if isinstance(rows, slice) else self._replace(rows=rows[self.rows])


def build_allowed_mask(exclusions: Iterable[ExclusionMask], player_count: int, item_count: int) -> Mask:
    """Return [players, items]: True where none of `exclusions` applies.

    Masks are combined as bits, so the result is written once however many rules there are.
    """
    is_excluded_for_all = np.zeros(item_count, dtype=bool)
    allowed_bits = np.full((player_count, (item_count + 7) // 8), 0xFF, np.uint8)
    coordinates = []
    for _, _, excluded, rows, mask_indices, exceptions in exclusions:
        if isinstance(excluded, tuple):
            coordinates.append(excluded if isinstance(rows, slice) else (rows[excluded[0]], excluded[1]))
        elif excluded.ndim == 1 and isinstance(rows, slice) and exceptions is None:
            is_excluded_for_all |= excluded
        else:
            bits = ~np.packbits(excluded, axis=-1)
            if mask_indices is not None:
                bits = bits[mask_indices]
            if exceptions is not None:
                bits = np.broadcast_to(bits, allowed_bits[rows].shape).copy()
                exception_rows, items = exceptions
                np.bitwise_or.at(bits, (exception_rows, items >> 3), (0x80 >> (items & 7)).astype(np.uint8))
            allowed_bits[rows] &= bits
    allowed_bits &= ~np.packbits(is_excluded_for_all)
    mask = np.unpackbits(allowed_bits, axis=1, count=item_count).view(bool)
    for entries in coordinates:
        mask[entries] = False
    return mask
