"""Popularity within player segments, which are defined by demographics or by location.

The query matrix is the binary [players, segments] membership. The [segments, games] weights are

    W[s, j] = sum of the members' interaction weights for game j / (members of s + shrinkage)

so a game scores its popularity among the members, summed over the player's segments.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Sparse, build_csr_matrix, compute_row_offsets
from graphrec.domain.profiles import Profiles
from graphrec.domain.reasons import Reason, create_reason
from graphrec.domain.vocabulary import ABSENT, CategoricalColumn, Vocabulary
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import CandidateGenerator, vectorize_reason
from graphrec.games.interactions import Interactions
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse_products import compute_top_k_product, scale_matrix, to_csr32

_AGE_BOUNDARIES = (13, 18, 25, 35, 50)
_AGE_BANDS = Vocabulary(("under 13", "13 to 17", "18 to 24", "25 to 34", "35 to 49", "50 or more"))
_GEOHASH_ATTRIBUTE = "geohash"
_PRIVACY_ATTRIBUTE = "is_private"
"""A setting of the account, which no reason names."""
_NAME_SEPARATOR = "\0"
"""Joins the parts of a segment's name. For a demographic one: the reason's code, the attribute, and the value."""

type _Facet = tuple[str, Ints, CategoricalColumn]
"""One way to partition players: the prefix of its segment names; row indices; those rows' values."""


@dataclass(frozen=True)
class SegmentModelConfig:
    """Hyperparameters of the demographic and location models."""

    min_players: int = 5
    """A smaller segment would disclose what its members own."""
    max_segments: int = 2000
    max_games_per_segment: int = 300
    shrinkage: float = 10
    max_clusters: int = 64
    max_clustered_players: int = 20_000


_DEFAULT_CONFIG = SegmentModelConfig()


@dataclass(frozen=True)
class SegmentModel(CandidateGenerator):
    """A generator whose features are segments. A subclass defines them in `iter_facets`."""

    names: Vocabulary
    """The segment of each row of the weights."""

    @abstractmethod
    def iter_facets(self, profiles: Profiles) -> Iterator[_Facet]:
        """Yield each way to partition the players."""

    def build_query_matrix(self, interactions: Interactions) -> Sparse:
        """Return the binary [players, segments] membership matrix."""
        row_parts = [np.empty(0, np.int64)]
        segment_parts = [np.empty(0, np.int32)]
        for names, rows, codes in self._iter_memberships(interactions):
            segments = self.names.find_indices(names)[codes]
            row_parts.append(rows[segments != ABSENT])
            segment_parts.append(segments[segments != ABSENT])
        rows = np.concatenate(row_parts)
        order = rows.argsort(kind="stable")
        starts = compute_row_offsets(rows[order], len(interactions))
        return build_csr_matrix(
            np.ones(len(rows), np.float32), np.concatenate(segment_parts)[order], starts, len(self.names)
        )

    def fit_segments(self, dataset: GameDataset, config: SegmentModelConfig) -> Self | None:
        """Return a copy with the largest segments of `dataset` and their weights, or None if none has a game."""
        sizes = {
            name: size
            for names, _, codes in self._iter_memberships(dataset.interactions)
            for name, size in zip(names, np.bincount(codes).tolist(), strict=True)
            if size >= config.min_players
        }
        largest = sorted(sizes, key=lambda name: (-sizes[name], name))[: config.max_segments]
        model = replace(self, names=Vocabulary(tuple(largest)))
        members = to_csr32(model.build_query_matrix(dataset.interactions).T)
        member_weights = scale_matrix(members, row_factors=1 / (members.sum(axis=1) + config.shrinkage))
        weights = compute_top_k_product(
            member_weights, dataset.interactions.weight_matrix, config.max_games_per_segment
        )
        return replace(model, weights=weights) if weights.nnz else None

    def _iter_memberships(self, interactions: Interactions) -> Iterator[tuple[list[str], Ints, Ints]]:
        """Yield each facet's segment names, the rows that are in one of them, and each such row's index into them."""
        for prefix, rows, values in self.iter_facets(interactions.players.profiles):
            column = _drop_unused_values(values)
            yield (
                [f"{prefix}{_NAME_SEPARATOR}{value}" for value in column.vocabulary],
                rows[column.is_present],
                column.codes[column.is_present],
            )


@register_type("demographic")
@dataclass(frozen=True)
class DemographicModel(SegmentModel):
    """Popularity among players with the same age band, country, platform or text attribute."""

    def iter_facets(self, profiles: Profiles) -> Iterator[_Facet]:
        """Yield the age band, country, platform, and each text attribute except the geohash."""
        bands = np.where(np.isnan(profiles.age), ABSENT, np.searchsorted(_AGE_BOUNDARIES, profiles.age, side="right"))
        all_rows = np.arange(len(profiles))
        yield "popular_with_age", all_rows, CategoricalColumn(bands, _AGE_BANDS)
        yield "popular_in_country", all_rows, profiles.country
        yield "popular_on_platform", all_rows, profiles.platform
        for name, rows, values in profiles.attributes.words.iter_sparse():
            if name != _GEOHASH_ATTRIBUTE:
                yield f"popular_with_attribute{_NAME_SEPARATOR}{name}", rows, values

    @vectorize_reason
    def format_reasons(self, interactions: Interactions, row: int, feature: int, game: int) -> Reason | None:
        """Return a reason that names the segment `feature`, if `game` is popular in it."""
        if not self.has_high_weight(feature, game):
            return None
        code, _, value = self.names[feature].partition(_NAME_SEPARATOR)
        if code != "popular_with_attribute":
            return create_reason(code, value=value)
        attribute, _, value = value.partition(_NAME_SEPARATOR)
        return None if attribute == _PRIVACY_ATTRIBUTE else create_reason(code, attribute=attribute, value=value)


@register_type("location")
@dataclass(frozen=True)
class LocationModel(SegmentModel):
    """Popularity among players in the same k-means cluster of coordinates, or with the same geohash prefix."""

    centroids: Floats
    """[clusters, 3] unit vectors."""

    def iter_facets(self, profiles: Profiles) -> Iterator[_Facet]:
        """Yield the nearest cluster, and the geohash prefixes of 2, 3 and 4 characters."""
        all_rows = np.arange(len(profiles))
        if len(self.centroids):
            points = _compute_unit_vectors(profiles)
            clusters = np.where(np.isnan(points[:, 0]), ABSENT, (points @ self.centroids.T).argmax(axis=1))
            yield (
                "cluster",
                all_rows,
                CategoricalColumn(clusters, Vocabulary(tuple(map(str, range(len(self.centroids)))))),
            )
        geohashes = profiles.attributes.words.get(_GEOHASH_ATTRIBUTE)
        if geohashes is not None:
            geohashes = _drop_unused_values(geohashes)
            for length in (2, 3, 4):
                prefixes = CategoricalColumn.from_values([*(text[:length] for text in geohashes.vocabulary), None])
                yield f"cell {length}", all_rows, prefixes.select_rows(geohashes.codes)

    @vectorize_reason
    def format_reasons(self, interactions: Interactions, row: int, feature: int, game: int) -> Reason | None:
        """Return the same reason for every segment in which `game` is popular."""
        return create_reason("popular_nearby") if self.has_high_weight(feature, game) else None


def fit_demographic_model(
    dataset: GameDataset, config: SegmentModelConfig = _DEFAULT_CONFIG
) -> DemographicModel | None:
    """Return the demographic model, or None if no segment is large enough."""
    return DemographicModel(None, Vocabulary()).fit_segments(dataset, config)


def fit_location_model(dataset: GameDataset, config: SegmentModelConfig = _DEFAULT_CONFIG) -> LocationModel | None:
    """Return the location model, or None if no segment is large enough."""
    points = _compute_unit_vectors(dataset.players.profiles)
    centroids = _fit_centroids(points[~np.isnan(points[:, 0])], dataset.seed, config)
    return LocationModel(None, Vocabulary(), centroids).fit_segments(dataset, config)


def _drop_unused_values(column: CategoricalColumn) -> CategoricalColumn:
    """Return `column` with only the values that it uses. A batch shares the vocabulary of possibly millions of rows."""
    used_codes = np.unique(column.codes[column.is_present])
    codes = np.where(column.is_present, np.searchsorted(used_codes, column.codes), ABSENT)
    return CategoricalColumn(codes, Vocabulary(tuple(column.vocabulary[code] for code in used_codes)))


def _compute_unit_vectors(profiles: Profiles) -> Floats:
    """Return the players' coordinates as [players, 3] points on the unit sphere, with NaN where unknown."""
    latitude = np.radians(profiles.latitude, dtype=np.float32)
    longitude = np.radians(profiles.longitude, dtype=np.float32)
    radius = np.cos(latitude)
    return np.column_stack((radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)))


def _fit_centroids(points: Floats, seed: int, config: SegmentModelConfig) -> Floats:
    if not len(points):
        return points
    from scipy.cluster.vq import kmeans

    rng = np.random.default_rng(seed)
    cluster_count = int(np.clip(np.sqrt(len(points) / config.min_players), 1, config.max_clusters))
    centroids, _ = kmeans(rng.permutation(points)[: config.max_clustered_players], cluster_count, iter=3, rng=rng)
    return np.asarray(centroids / np.maximum(np.linalg.norm(centroids, axis=1, keepdims=True), 1e-9))
