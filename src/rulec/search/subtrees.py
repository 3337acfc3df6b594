"""Variation that respects the grammar. A subtree of a leftmost derivation is a run of codons, so
swapping runs that expand the same symbol always gives a valid genome."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array
from rulec.grammar.tables import Tables
from rulec.native.kernel import Genomes, Kernel
from rulec.search.genetics import FULL_CODON, random_codons

_SIDES: tuple[Literal["left"], Literal["right"]] = ("left", "right")


@dataclass
class Derivations:
    """Genomes, with the symbol that each used codon expands; an unused codon has -1."""

    tables: Tables
    genomes: Genomes
    reports: Array
    symbols: Array
    owed: Array
    """The fewest codons that could finish the sentence after each codon."""

    @classmethod
    def of(cls, genomes: Genomes, kernel: Kernel, budget: int = 0) -> "Derivations":
        reports, trace = kernel.map(genomes, budget)
        is_used = np.arange(trace.shape[1]) < reports["used"][:, None]
        return cls(
            kernel.tables, genomes, reports, np.where(is_used, trace[..., 0], -1), trace[..., 1]
        )

    def __len__(self) -> int:
        return len(self.reports)

    def __getitem__(self, rows: Array | slice) -> "Derivations":
        fields = (self.reports[rows], self.symbols[rows], self.owed[rows])
        return Derivations(self.tables, self.genomes[rows], *fields)

    def ends(self, rows: Array, starts: Array) -> Array:
        """The codon after each of the subtrees that begin at `starts`."""
        owed, least = self.owed[rows], self.tables.symbols["least"]
        before = np.where(starts > 0, owed[np.arange(len(rows)), starts - 1], least[0])
        is_done = owed == (before - least[self.symbols[rows, starts]])[:, None]
        is_done &= np.arange(owed.shape[1]) >= starts[:, None]
        ends: Array = is_done.argmax(axis=1) + 1
        return ends


def random_derivations(
    rng: Generator, kernel: Kernel, shape: tuple[int, int], budget: int = 0, stores: bool = False
) -> Derivations:
    """Valid sentences of at most `budget` codons. `stores` keeps fitted constants with them."""
    constants = np.full(shape, np.nan, np.float32) if stores else None
    return Derivations.of(Genomes(random_codons(rng, shape), constants), kernel, budget)


def random_marked(rng: Generator, is_marked: Array) -> Array:
    """For each row, one of its marked positions."""
    positions: Array = (is_marked * rng.random(is_marked.shape, np.float32)).argmax(axis=1)
    return positions


class _Span(NamedTuple):
    """A run of codons in each of several genomes."""

    rows: Array
    starts: Array
    ends: Array


def _random_subtrees(rng: Generator, pool: Derivations, rows: Array) -> _Span:
    starts = (rng.random(len(rows)) * pool.reports["used"][rows]).astype(np.intp)
    return _Span(rows, starts, pool.ends(rows, starts))


def _inner_subtrees(rng: Generator, pool: Derivations, outer: _Span) -> _Span:
    """A subtree inside each of `outer` for the same symbol, or else the outer one itself."""
    rows, positions = outer.rows, np.arange(pool.symbols.shape[1])
    is_inner = (positions > outer.starts[:, None]) & (positions < outer.ends[:, None])
    is_inner &= pool.symbols[rows] == pool.symbols[rows, outer.starts][:, None]
    starts = np.where(is_inner.any(axis=1), random_marked(rng, is_inner), outer.starts)
    return _Span(rows, starts, pool.ends(rows, starts))


def _matching_subtrees(rng: Generator, donors: Derivations, wanted: Array) -> _Span:
    """A donor's subtree for each wanted symbol; an empty span where no donor has one."""
    everything = donors.symbols.ravel()
    offered = np.flatnonzero(everything >= 0)
    offered = offered[
        everything[offered]
        .astype(np.min_scalar_type(len(donors.tables.symbols)))
        .argsort(kind="stable")
    ]
    first, last = (everything[offered].searchsorted(wanted, side) for side in _SIDES)
    picks = np.minimum(first + rng.random(len(wanted)) * (last - first), len(offered) - 1)
    rows, starts = np.divmod(offered[picks.astype(np.intp)], donors.symbols.shape[1])
    return _Span(rows, starts, np.where(last > first, donors.ends(rows, starts), starts))


def _assembled(sources: list[Genomes], pieces: list[tuple[int, Array, Array, Array]]) -> Genomes:
    """Genomes made of runs, each (source, rows, starts, ends), cut or padded to the usual length."""
    length = sources[0].codons.shape[1]
    bases = np.cumsum([0, *map(len, sources)])
    origins = np.column_stack(
        [(bases[which] + rows) * length + at for which, rows, at, _ in pieces]
    )
    edges = np.minimum(np.column_stack([end - at for *_, at, end in pieces]).cumsum(axis=1), length)
    edges[:, -1] = length
    lengths = np.diff(edges, prepend=0)
    indices = np.repeat((origins - edges + lengths).ravel(), lengths.ravel()).reshape(-1, length)
    indices += np.arange(length)
    codons = np.concatenate([source.codons for source in sources]).take(indices, mode="wrap")
    stored = [source.constants for source in sources if source.constants is not None]
    return Genomes(codons, np.concatenate(stored).take(indices, mode="wrap") if stored else None)


def splice(rng: Generator, parents: Derivations, rows: Array, donors: Derivations) -> Genomes:
    """The parents in `rows`, each with a subtree replaced by a donor's for the same symbol."""
    old = _random_subtrees(rng, parents, rows)
    new = _matching_subtrees(rng, donors, parents.symbols[rows, old.starts])
    rest = np.where(new.ends > new.starts, old.ends, old.starts)
    pieces = [(0, rows, 0 * rows, old.starts), (1, *new), (0, rows, rest, rest)]
    children = _assembled([parents.genomes, donors.genomes], pieces)
    if children.constants is not None:
        # A constant beside a replaced leaf was on that leaf's scale, so it starts afresh.
        leaves = np.flatnonzero(old.ends - old.starts <= 2)
        after = (old.starts + new.ends - new.starts)[leaves]
        for near in (old.starts[leaves] - 1, after, after + 1):
            children.constants[leaves, near.clip(0, parents.symbols.shape[1] - 1)] = np.nan
    return children


def insert(rng: Generator, parents: Derivations, rows: Array, donors: Derivations) -> Genomes:
    """Wrap a subtree in part of a donor's, such as one more term of a sum or branch of a chain."""
    starts = random_marked(rng, parents.tables.is_recursive[parents.symbols[rows]])
    old = _Span(rows, starts, parents.ends(rows, starts))
    outer = _matching_subtrees(rng, donors, parents.symbols[rows, starts])
    inner = _inner_subtrees(rng, donors, outer)
    pieces = [
        (0, rows, 0 * rows, starts),
        (1, outer.rows, outer.starts, inner.starts),
        (0, *old),
        (1, outer.rows, inner.ends, np.maximum(outer.ends, inner.ends)),
        (0, rows, old.ends, old.ends),
    ]
    return _assembled([parents.genomes, donors.genomes], pieces)


def hoist(rng: Generator, parents: Derivations, rows: Array) -> Genomes:
    """The reverse of `insert`: replace a subtree by one inside it."""
    starts = random_marked(rng, parents.tables.is_recursive[parents.symbols[rows]])
    outer = _Span(rows, starts, parents.ends(rows, starts))
    inner = _inner_subtrees(rng, parents, outer)
    pieces = [(0, rows, 0 * rows, starts), (0, *inner), (0, rows, outer.ends, outer.ends)]
    return _assembled([parents.genomes], pieces)


def creep(rng: Generator, genomes: Genomes, is_constant: Array) -> Genomes:
    """Move a constant or two of each genome, in place, by steps from fine to wide. A constant's
    codon is its place among the values of the operand beside it."""
    rows = np.arange(len(genomes))
    for share in (1, 0.4):
        rows = rows[: round(share * len(rows))]
        positions = random_marked(rng, is_constant[rows])
        steps = rng.standard_normal(len(rows)) * FULL_CODON * 0.25 * 0.01 ** rng.random(len(rows))
        moved = genomes.codons[rows, positions] + steps
        genomes.codons[rows, positions] = np.clip(moved, 0, FULL_CODON - 1)
        if genomes.constants is not None:
            genomes.constants[rows, positions] = np.nan
    return genomes
