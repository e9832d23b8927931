"""The output of the feature encoder."""

from dataclasses import dataclass
from functools import cached_property

from graphrec.domain.arrays import Floats, Sparse
from graphrec.learning.sparse import filter_entries
from graphrec.props.features.item_history import ItemHistory
from graphrec.props.features.numeric import NumericFeatures
from graphrec.props.features.recent_events import RecentEvents
from graphrec.props.features.sparse_features import SparseFeatureBuilder
from graphrec.props.features.upgrades import UpgradeProgress
from graphrec.props.miml.bags import Bags


@dataclass(frozen=True)
class PropFeatures:
    """All inputs of the prop models for one batch of players."""

    recent_events: RecentEvents
    pooled_bags: Sparse
    """[players, features]: each player as one vector, which is the MLP's input. It is `bags.shared + context`."""
    numeric: NumericFeatures
    quantile_ranks: Floats
    """[players, numeric features], from -1 to 1."""
    upgrades: UpgradeProgress
    item_history: ItemHistory
    balances: Floats
    """[players, items]: the player's estimated balance in the item's currency, or NaN."""
    price_smoothing: float
    """What is added to a balance and to a price before their ratio is taken."""
    sparse_builder: SparseFeatureBuilder

    @cached_property
    def bags(self) -> Bags:
        """MIML's input. A bag's first instance has only the shared features, and each of the others is one event."""
        instances, starts = self.sparse_builder.build_instances(self.recent_events)
        is_context = self.sparse_builder.is_context_column.take(self.pooled_bags.indices)
        return Bags(instances, filter_entries(self.pooled_bags, ~is_context), starts)

    @cached_property
    def context(self) -> Sparse:
        """[players, features]: the part of `pooled_bags` that summarizes the instances."""
        return filter_entries(self.pooled_bags, self.sparse_builder.is_context_column.take(self.pooled_bags.indices))
