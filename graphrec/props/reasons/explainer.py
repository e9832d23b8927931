"""The choice of props' reasons: each player is scored again without each possible cause, all in one batch."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, groupby

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.offer_terms import OfferTermsBuilder
from graphrec.domain.reasons import Reason
from graphrec.domain.vocabulary import ABSENT
from graphrec.learning.metrics import select_top_k
from graphrec.props.features.encoder import FeatureChanges, FeatureEncoder
from graphrec.props.features.prop_features import PropFeatures
from graphrec.props.reasons.causes import CauseFinder
from graphrec.props.reasons.claims import MIN_EFFECT, Cause, Claim, ClaimKind, remove_causes
from graphrec.props.reasons.upgrades import iter_part_claims

_MAX_SHORT_HISTORY = 3_000
_LONG_HISTORY_ITEM_COUNT = 5
"""Each cause costs a copy of the history. So for a longer one, only this many top props have their own causes tested,
and no cause is tested that needs more than `MIN_EFFECT`."""
_MAX_COPY_ENTRIES = 250_000
_DIRECT_KINDS = ClaimKind.PARTS, ClaimKind.EVENT, ClaimKind.OWN_ITEM

type EffectFunction = Callable[[PropFeatures, Ints, Ints, Ints], Floats]
"""Maps the features of copies of players, each copy's player row, and [pairs] of an ascending copy index and an item,
to how far each pair's score falls in the copy. A fall of `MIN_EFFECT` or more implies that the served score falls."""


class PropExplainer:
    """Gives the reasons of one batch of scores. An offer's reasons do not depend on which others are explained."""

    def __init__(
        self,
        encoder: FeatureEncoder,
        features: PropFeatures,
        scores: Floats,
        eligible: Mask,
        compute_effects: EffectFunction,
    ) -> None:
        """`scores` and `eligible` are [players, items]."""
        self._encoder = encoder
        self._features = features
        self._players = features.recent_events.players
        self._scores = scores
        self._eligible = eligible
        self._compute_effects = compute_effects

    def explain_items(self, rows: Ints, items: Ints) -> list[list[Reason]]:
        """Return, for each pair of `rows` and `items`, the held parts, the event and the prop that raise it most.

        If none does, return the role or the balance that does, or else nothing.
        """
        is_offered = np.zeros(self._eligible.shape, dtype=bool)
        is_offered[rows, items] = True
        is_offered &= self._eligible
        finder = CauseFinder(self._features, self._encoder.event_rates, is_offered)
        claims_by_cause: dict[Cause, list[Claim]] = {}
        for claim in (
            *iter_part_claims(self._encoder.upgrade_graph, self._features, self._eligible, is_offered),
            *finder.iter_event_claims(),
            *finder.iter_item_claims(),
            *finder.iter_role_claims(),
            *finder.iter_balance_claims(),
        ):
            top_items = self._top_items_of_long_rows.get(claim.cause.row)
            if top_items is None or (claim.item in top_items and claim.min_effect == MIN_EFFECT):
                claims_by_cause.setdefault(claim.cause, []).append(claim)
        confirmed: list[tuple[float, Reason, ClaimKind, int, int]] = []
        # In sorted order a player's copies are adjacent, and find the weights of their features in the CPU's cache.
        for claim_groups in self._split_groups([claims_by_cause[cause] for cause in sorted(claims_by_cause)]):
            confirmed.extend(self._confirm_claims(claim_groups, is_offered))
        reasons_by_offer: dict[tuple[int, int], dict[ClaimKind, Reason]] = {}
        for _, reason, kind, row, item in sorted(confirmed):
            reasons_by_offer.setdefault((row, item), {})[kind] = reason
        self._remove_unaffordable_claims(reasons_by_offer)
        offers = zip(rows.tolist(), items.tolist(), strict=True)
        return [self._select_reasons(offer[1], reasons_by_offer.get(offer, {})) for offer in offers]

    def _split_groups(self, claim_groups: list[list[Claim]]) -> Iterator[list[list[Claim]]]:
        """Yield `claim_groups` in batches whose copies have about `_MAX_COPY_ENTRIES` events and items in all."""
        sizes = (self._players.ends - self._players.starts + len(self._players.items)).tolist()
        ends = accumulate(sizes[group[0].cause.row] for group in claim_groups)
        for _, batch in groupby(zip(ends, claim_groups, strict=True), lambda pair: pair[0] // _MAX_COPY_ENTRIES):
            yield [group for _, group in batch]

    def _confirm_claims(
        self, claim_groups: Sequence[list[Claim]], is_offered: Mask
    ) -> Iterator[tuple[float, Reason, ClaimKind, int, int]]:
        """Yield the effect, reason, kind, row and item of each claim that holds. A group's claims share a cause."""
        claims = [claim for group in claim_groups for claim in group]
        copies = np.arange(len(claim_groups)).repeat([len(group) for group in claim_groups])
        causes = [group[0].cause for group in claim_groups]
        rows = np.array([cause.row for cause in causes])
        claim_items = np.array([claim.item for claim in claims])
        is_general = claim_items == ABSENT
        is_tested = is_offered[rows[copies]] & is_general[:, np.newaxis]
        is_tested[~is_general, claim_items[~is_general]] = True
        indices, items = np.divmod(np.flatnonzero(is_tested), is_tested.shape[1])
        effects = self._measure_effects(causes, copies[indices], items)
        is_confirmed = effects >= np.array([claim.min_effect for claim in claims])[indices]
        reasons: dict[int, Reason | None] = {}
        for index, item, effect in zip(
            *(array[is_confirmed].tolist() for array in (indices, items, effects)), strict=True
        ):
            claim = claims[index]
            if index not in reasons:
                reasons[index] = claim.create_reason()
            if reason := reasons[index]:
                yield effect, reason, claim.kind, claim.cause.row, item

    def _measure_effects(self, causes: Sequence[Cause], copies: Ints, items: Ints) -> Floats:
        """Return the `EffectFunction` of each pair of an ascending index in `causes` and an item.

        Deleting a player's latest event also turns the model's clock back, which alone changes scores. Such a copy is
        scored at both times, and the smaller fall counts.
        """
        players, changes = remove_causes(self._players, causes)
        rows = np.array([cause.row for cause in causes])
        times, original_times = players.last_event_time, self._players.last_event_time[rows]
        is_earlier = times != original_times
        repeated, repeated_pairs = is_earlier.nonzero()[0], is_earlier[copies].nonzero()[0]
        order = np.concatenate([np.arange(len(causes)), repeated])
        features = self._encoder.encode_players(
            players.select_rows(order),
            np.concatenate([times, original_times[repeated]]),
            FeatureChanges(*(np.asarray(values)[order] for values in changes)),
        )
        repeated_copies = len(causes) + repeated.searchsorted(copies[repeated_pairs])
        all_pairs = np.concatenate([copies, repeated_copies]), np.concatenate([items, items[repeated_pairs]])
        effects = self._compute_effects(features, rows[order], *all_pairs)
        effects[repeated_pairs] = np.minimum(effects[repeated_pairs], effects[len(copies) :])
        return effects[: len(copies)]

    def _remove_unaffordable_claims(self, reasons_by_offer: dict[tuple[int, int], dict[ClaimKind, Reason]]) -> None:
        """A balance that raises a score is a reason only if it covers the price."""
        if offers := [offer for offer, reasons in reasons_by_offer.items() if ClaimKind.BALANCE in reasons]:
            terms = OfferTermsBuilder(self._players).build_terms(*np.array(offers).T)
            for offer, is_affordable in zip(offers, terms.is_affordable, strict=True):
                if not is_affordable:
                    del reasons_by_offer[offer][ClaimKind.BALANCE]

    def _select_reasons(self, item: int, reasons: dict[ClaimKind, Reason]) -> list[Reason]:
        if direct := [reasons[kind] for kind in _DIRECT_KINDS if kind in reasons]:
            return direct
        # Another prop is mostly one of the parts, or a proxy of the event, so it is named only alone.
        if ClaimKind.OTHER_ITEM in reasons:
            return [reasons[ClaimKind.OTHER_ITEM]]
        if ClaimKind.ROLE in reasons:
            is_bought_at_stage = ClaimKind.ROLE_STAGE in reasons and self._encoder.item_labels[item] != ABSENT
            return [reasons[ClaimKind.ROLE_STAGE if is_bought_at_stage else ClaimKind.ROLE]]
        return [reasons[ClaimKind.BALANCE]] if ClaimKind.BALANCE in reasons else []

    @cached_property
    def _top_items_of_long_rows(self) -> dict[int, set[int]]:
        """By each row with a long history, the `Claim.item` values that are tested."""
        rows = (self._players.ends - self._players.starts > _MAX_SHORT_HISTORY).nonzero()[0]
        top_items = select_top_k(self._scores[rows], self._eligible[rows], _LONG_HISTORY_ITEM_COUNT)
        return {row: {ABSENT, *items} for row, items in zip(rows.tolist(), top_items.tolist(), strict=True)}
