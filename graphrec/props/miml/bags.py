"""The input of multi-instance multi-label learning: bags of sparse instances, and their labels."""

from dataclasses import dataclass

import numpy as np

from graphrec.domain.arrays import Ints, Mask, Sparse


@dataclass(frozen=True)
class Bags:
    """Sets of feature vectors. Instance i of bag b is `instances[starts[b] + i] + shared[b]`. No bag is empty."""

    instances: Sparse
    """[instances, features]"""
    shared: Sparse
    """[bags, features]: the features common to a bag's instances, stored separately so that they are embedded once."""
    starts: Ints
    """[bags + 1]: each bag's first row in `instances`."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    def select_rows(self, rows: Ints) -> Bags:
        """Return the bags at the indices `rows`, in that order."""
        sizes = np.diff(self.starts)[rows]
        starts = np.append(0, np.cumsum(sizes))
        instance_rows = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], sizes)
        return Bags(self.instances[instance_rows], self.shared[rows], starts)


@dataclass(frozen=True)
class LabeledBags:
    """The training set of a MIML variant."""

    bags: Bags
    labels: Sparse
    """Binary [bags, labels], with sorted indices. A labeled bag's row may be empty: then all labels are negative."""
    is_labeled: Mask
    """[bags]"""
    is_unlabeled: Mask
    """[bags]: only Co-MIML trains on these. A bag that is neither labeled nor unlabeled is ignored."""
    is_recent: Mask
    """[bags]: the bags that represent current demand. Only We-MIML uses this."""
