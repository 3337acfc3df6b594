"""Variation that respects the grammar. A subtree of a leftmost derivation is a run of codons, so
swapping runs that expand the same symbol always gives a valid genome."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array
from rulec.grammar.tables import Tables
from rulec.native.kernel import Genomes, Kernel
from rulec.search.genome.genetics import FULL_CODON, random_codons


@dataclass
class Derivations:
    """Genomes, with the symbol that each used codon expands; an unused codon has -1."""

    tables: Tables
    genomes: Genomes
    reports: Array
    symbols: Array
    ends: Array
    """The codon after the subtree that each codon begins."""

    @classmethod
    def of(cls, genomes: Genomes, kernel: Kernel, budget: int = 0) -> Derivations:
        return cls.traced(kernel.tables, genomes, *kernel.map(genomes, budget))

    @classmethod
    def traced(cls, tables: Tables, genomes: Genomes, reports: Array, trace: Array) -> Derivations:
        trace = trace[..., : max(int(reports["used"].max(initial=0)), 1)]
        trace[reports["used"] == 0] = -1
        return cls(tables, genomes, reports, trace[:, 0].copy(), trace[:, 1])

    def __len__(self) -> int:
        return len(self.reports)

    def lengthened(self, length: int) -> Derivations:
        return replace(self, genomes=self.genomes.lengthened(length))

    @cached_property
    def by_symbol(self) -> tuple[Array, Array]:
        """Every used codon's flat position, grouped by symbol, and where each group starts."""
        positions = np.flatnonzero(self.symbols.ravel() >= 0)
        count = len(self.tables.symbols)
        symbols = self.symbols.ravel()[positions].astype(np.min_scalar_type(count))
        starts = np.append(0, np.bincount(symbols, minlength=count).cumsum())
        return positions[symbols.argsort(kind="stable")], starts


def random_derivations(
    rng: Generator, kernel: Kernel, shape: tuple[int, int], budget: int = 0, stores: bool = False
) -> Derivations:
    """Valid sentences of at most `budget` codons. `stores` keeps fitted constants with them."""
    constants = np.full(shape, np.nan, np.float32) if stores else None
    return Derivations.of(Genomes(random_codons(rng, shape), constants), kernel, budget)


def random_marked(rng: Generator, is_marked: Array) -> Array:
    """For each row, one of its marked positions."""
    draws = rng.random(is_marked.shape, np.float32)
    positions: Array = np.where(is_marked, draws, -1).argmax(axis=1)  # A draw may be zero.
    return positions


class _Span(NamedTuple):
    """A run of codons in each of several genomes."""

    rows: Array
    starts: Array
    ends: Array


def _random_subtrees(rng: Generator, pool: Derivations, rows: Array) -> _Span:
    starts = (rng.random(len(rows)) * pool.reports["used"][rows]).astype(np.intp)
    return _Span(rows, starts, pool.ends[rows, starts])


def _inner_subtrees(rng: Generator, pool: Derivations, outer: _Span) -> _Span:
    """A subtree inside each of `outer` for the same symbol, or else the outer one itself."""
    rows, positions = outer.rows, np.arange(pool.symbols.shape[1])
    is_inner = (positions > outer.starts[:, None]) & (positions < outer.ends[:, None])
    is_inner &= pool.symbols[rows] == pool.symbols[rows, outer.starts][:, None]
    starts = np.where(is_inner.any(axis=1), random_marked(rng, is_inner), outer.starts)
    return _Span(rows, starts, pool.ends[rows, starts])


def _matching_subtrees(rng: Generator, donors: Derivations, wanted: Array) -> _Span:
    """A donor's subtree for each wanted symbol; an empty span where no donor has one."""
    offered, groups = donors.by_symbol
    first, last = groups[wanted], groups[wanted + 1]
    picks = (first + rng.random(len(wanted)) * (last - first)).astype(np.intp)
    rows, starts = np.divmod(offered.take(picks, mode="clip"), donors.symbols.shape[1])
    return _Span(rows, starts, np.where(last > first, donors.ends[rows, starts], starts))


def _assembled(pieces: list[tuple[Genomes, Array, Array, Array]]) -> Genomes:
    """Genomes made of runs, each (source, rows, starts, ends), cut or padded to length."""
    length = pieces[0][0].codons.shape[1]
    starts, ends = np.array([piece[2:] for piece in pieces]).transpose(1, 2, 0)
    origins = np.arange(starts.size).reshape(len(pieces), len(starts)).T * length + starts
    edges = np.minimum((ends - starts).cumsum(axis=1), length)
    edges[:, -1] = length
    lengths = edges.copy()
    lengths[:, 1:] -= edges[:, :-1]
    indices = np.repeat((origins - edges + lengths).ravel(), lengths.ravel()).reshape(-1, length)
    indices += np.arange(length)
    pool = Genomes.joined([source[rows] for source, rows, _, _ in pieces])
    constants = None if pool.constants is None else pool.constants.take(indices, mode="clip")
    return Genomes(pool.codons.take(indices, mode="clip"), constants)


def splice(rng: Generator, parents: Derivations, rows: Array, donors: Derivations) -> Genomes:
    """The parents in `rows`, each with a subtree replaced by a donor's for the same symbol."""
    old = _random_subtrees(rng, parents, rows)
    new = _matching_subtrees(rng, donors, parents.symbols[rows, old.starts])
    rest = np.where(new.ends > new.starts, old.ends, old.starts)
    pieces = [
        (parents.genomes, rows, 0 * rows, old.starts),
        (donors.genomes, *new),
        (parents.genomes, rows, rest, rest),
    ]
    children = _assembled(pieces)
    if children.constants is not None:
        # A constant beside a replaced leaf was on that leaf's scale, so it starts afresh.
        leaves = np.flatnonzero(old.ends - old.starts <= 2)
        after = (old.starts + new.ends - new.starts)[leaves]
        for near in (old.starts[leaves] - 1, after, after + 1):
            children.constants[leaves, near % children.codons.shape[1]] = np.nan
    return children


def _wrappers(
    rng: Generator, donors: Derivations, wanted: Array, draws: int
) -> tuple[_Span, _Span]:
    """A donor's subtree for each wanted symbol, and one inside it: the first draw that has one."""
    outer = _matching_subtrees(rng, donors, np.tile(wanted, draws))
    inner = _inner_subtrees(rng, donors, outer)
    picks = (inner.starts > outer.starts).reshape(draws, len(wanted)).argmax(axis=0)
    picks = picks * len(wanted) + np.arange(len(wanted))
    return _Span(*(each[picks] for each in outer)), _Span(*(each[picks] for each in inner))


def _recursive_subtrees(rng: Generator, pool: Derivations, rows: Array) -> _Span:
    starts = random_marked(rng, pool.tables.is_recursive[pool.symbols[rows]])
    return _Span(rows, starts, pool.ends[rows, starts])


def insert(
    rng: Generator, parents: Derivations, rows: Array, donors: Derivations, draws: int = 1
) -> Genomes:
    """Wrap a subtree in part of a donor's, such as one more term of a sum or branch of a chain.
    More `draws` leave fewer children unchanged."""
    old = _recursive_subtrees(rng, parents, rows)
    outer, inner = _wrappers(rng, donors, parents.symbols[rows, old.starts], draws)
    pieces = [
        (parents.genomes, rows, 0 * rows, old.starts),
        (donors.genomes, outer.rows, outer.starts, inner.starts),
        (parents.genomes, *old),
        (donors.genomes, outer.rows, inner.ends, np.maximum(outer.ends, inner.ends)),
        (parents.genomes, rows, old.ends, old.ends),
    ]
    return _assembled(pieces)


def join(rng: Generator, parents: Derivations, rows: Array, donors: Derivations) -> Genomes:
    """Each parent and a mate, whole, as two operands in a donor's sentence. Where none has room for
    both, the parent is only wrapped."""
    symbols = donors.symbols
    is_operand = (symbols == symbols[:, :1]) & (np.arange(symbols.shape[1]) > 0) & (symbols >= 0)
    first = is_operand.argmax(axis=1)
    first_ends = donors.ends[np.arange(len(donors)), first]
    is_operand &= np.arange(symbols.shape[1]) >= first_ends[:, None]
    if not len(frames := np.flatnonzero(is_operand.any(axis=1))):
        return insert(rng, parents, rows, donors)
    frames, mates = rng.choice(frames, len(rows)), rng.permutation(rows)
    second, used = is_operand[frames].argmax(axis=1), parents.reports["used"].astype(np.intp)
    rest = donors.ends[frames, second]
    pieces = [
        (donors.genomes, frames, 0 * rows, first[frames]),
        (parents.genomes, rows, 0 * rows, used[rows]),
        (donors.genomes, frames, first_ends[frames], second),
        (parents.genomes, mates, 0 * rows, used[mates]),
        (donors.genomes, frames, rest, rest),
    ]
    return _assembled(pieces)


def hoist(rng: Generator, parents: Derivations, rows: Array) -> Genomes:
    """The reverse of `insert`: replace a subtree by one inside it."""
    outer = _recursive_subtrees(rng, parents, rows)
    inner = _inner_subtrees(rng, parents, outer)
    pieces = [
        (parents.genomes, rows, 0 * rows, outer.starts),
        (parents.genomes, *inner),
        (parents.genomes, rows, outer.ends, outer.ends),
    ]
    return _assembled(pieces)


def relabel(rng: Generator, parents: Derivations, rows: Array) -> Genomes:
    """Change one operator and keep its operands, or else change one leaf."""
    tables, children, symbols = parents.tables, parents.genomes[rows], parents.symbols[rows]
    first, count = (tables.symbols[name][symbols].astype(np.intp) for name in ("first", "count"))
    count = count.clip(1)
    chosen: Array = first + children.codons[:, : symbols.shape[1]] % count
    has_twin = (tables.twins[chosen] != chosen) & (symbols >= 0)
    is_leaf = (parents.ends[rows] == np.arange(symbols.shape[1]) + 1) & (count > 1)
    at = np.arange(len(rows)), random_marked(rng, has_twin | is_leaf)
    twins = chosen[at]
    for steps in rng.random((3, len(rows))) < [[1], [0.5], [0.5]]:
        twins = np.where(steps, tables.twins[twins], twins)
    children.codons[at] = np.where(is_leaf[at], random_codons(rng, len(rows)), twins - first[at])
    return children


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
