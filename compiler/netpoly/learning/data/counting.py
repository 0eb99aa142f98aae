"""Contingency tables of a family, alone or extended by each of many candidate parents.

A family is the parents followed by the child. Its flat index is that of its CPT: the child varies fastest.
"""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from netpoly.learning.data.weights import Weights, are_frequencies, select_weights
from netpoly_runtime.backends.cpu.executable import is_jit_available
from netpoly_runtime.backends.cpu.jit import jit_kernel

Graph = tuple[tuple[int, ...], ...]
"""The indices of each variable's parents, in increasing order."""

_MAX_BITSET_CARDINALITY = 16
"""Variables with more states get no bitsets, which cost one bit per row and state."""

_WORDS_PER_CODE = 4
"""Bitsets need a pass over the words per table entry. This many words cost as much as one row's code."""

_SPARSE_ROWS_PER_WORD = 0.4

_VECTOR_WORDS = 16
"""Bitsets are padded to a multiple of this, so that the unrolled SIMD loops have no remainder."""

_BLOCK_WORDS = 256
"""A block of this size of every bitset stays in the cache while all entries are counted."""


def compute_flat_indices(
    codes: np.ndarray, cardinalities: Sequence[int], family: Sequence[int], rows: np.ndarray | None = None
) -> np.ndarray:
    """Return the family's flat index in each of `rows`, by default all. codes: variables × rows, complete."""
    flat_indices = np.zeros(codes.shape[1] if rows is None else len(rows), np.int32)
    for variable in family:
        flat_indices *= int(cardinalities[variable])
        flat_indices += codes[variable] if rows is None else codes[variable].take(rows)
    return flat_indices


def count_family(
    codes: np.ndarray,
    cardinalities: Sequence[int],
    family: Sequence[int],
    rows: np.ndarray | None = None,
    weights: Weights = None,
) -> np.ndarray:
    """Return the counts as parent configurations × the child's states. weights: of all rows."""
    entry_count = prod(cardinalities[variable] for variable in family)
    flat_indices = compute_flat_indices(codes, cardinalities, family, rows)
    counts = np.bincount(
        flat_indices, weights if rows is None else select_weights(weights, rows), entry_count
    )
    return counts.reshape(-1, cardinalities[family[-1]])


class CountingData(NamedTuple):
    """A complete dataset in the form that the kernels count."""

    codes: np.ndarray
    """Variables × rows."""
    weights: np.ndarray
    """Empty if every weight is 1."""
    cardinalities: np.ndarray
    bitsets: np.ndarray
    """Bitsets × words. The first masks the padding, and each other marks the rows that have one state."""
    bitset_starts: np.ndarray
    """The bitset of each variable's first state; 0 if the variable has no bitsets."""
    word_shifts: np.ndarray
    """A bit in word i has the weight 2 ** word_shifts[i]. A row has one for each 1 in its binary weight."""


def build_counting_data(codes: np.ndarray, cardinalities: Sequence[int], weights: Weights) -> CountingData:
    codes, sizes = np.ascontiguousarray(codes), np.array(cardinalities, np.int64)
    has_bitsets = (sizes <= _MAX_BITSET_CARDINALITY) & (weights is None or are_frequencies(weights))
    bitset_counts = sizes * has_bitsets
    starts = (1 + bitset_counts.cumsum() - sizes) * has_bitsets
    if weights is None:
        bit_codes, is_row, shifts = codes, np.ones(codes.shape[1], bool), np.zeros(1, np.int64)
    else:
        rows, shifts = _list_weight_bits(weights.astype(np.int64) * has_bitsets.any())
        bit_codes, is_row = codes.take(rows, axis=1), rows >= 0
    byte_count, word_count = -(-len(is_row) // 8), -(-len(is_row) // (64 * _VECTOR_WORDS)) * _VECTOR_WORDS
    bitsets = np.zeros((1 + bitset_counts.sum(), word_count), np.uint64)
    bitset_bytes, word_shifts = bitsets.view(np.uint8)[:, :byte_count], np.zeros(word_count, np.int64)
    bitset_bytes[0], word_shifts[: len(shifts)] = np.packbits(is_row), shifts
    for state in range(bitset_counts.max()):
        has_state = state < bitset_counts
        bitset_bytes[starts[has_state] + state] = np.packbits(bit_codes == state, axis=1)[has_state]
    return CountingData(
        codes, np.empty(0) if weights is None else weights, sizes, bitsets, starts, word_shifts
    )


def _list_weight_bits(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row of each bit of a bitset, or -1 for padding, and the shift of each word."""
    chunks, shifts = [np.empty(0, np.intp)], []
    for shift in range(int(weights.max()).bit_length()):
        rows = np.flatnonzero(weights & (1 << shift) != 0)
        chunks += rows, np.full(-len(rows) % 64, -1)
        shifts += [shift] * -(-len(rows) // 64)
    return np.concatenate(chunks), np.array(shifts, np.int64)


@intrinsic
def _count_bits_natively(_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


_popcount = _count_bits_natively if is_jit_available() else lambda word: int(word).bit_count()


@jit_kernel
def count_entries(data: CountingData, family: np.ndarray) -> int:
    entry_count = 1
    for variable in family:
        entry_count *= data.cardinalities[variable]
    return entry_count


@jit_kernel
def get_bitset_limit(data: CountingData, family: np.ndarray) -> int:
    """Return the largest cardinality of a candidate that is counted faster by bitsets than by codes."""
    for variable in family:
        if not data.bitset_starts[variable]:
            return 0
    word_count = count_entries(data, family) * max(1, len(data.word_shifts))
    return min(_MAX_BITSET_CARDINALITY, _WORDS_PER_CODE * data.codes.shape[1] // word_count)


@jit_kernel
def count_members(data: CountingData, members: np.ndarray) -> np.ndarray:
    """Return the flat contingency table of `members`, the last fastest."""
    first, others = members[0], members[1:]
    if data.bitset_starts[first] and data.cardinalities[first] <= get_bitset_limit(data, others):
        return count_by_bitsets(data, others, members[:1])
    return count_by_codes(data, index_rows(data, others), count_entries(data, others), first)


@jit_kernel
def count_by_bitsets(data: CountingData, family: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return the flat contingency tables of (candidate, *family), concatenated."""
    bitsets, starts, cardinalities, shifts = (
        data.bitsets,
        data.bitset_starts,
        data.cardinalities,
        data.word_shifts,
    )
    entry_count, state_count = count_entries(data, family), 0
    for candidate in candidates:
        state_count += cardinalities[candidate]
    counts, mask = np.zeros(state_count * entry_count), np.empty(_BLOCK_WORDS, np.uint64)
    sparse_words = np.empty(_BLOCK_WORDS, np.uint64)
    for block_start in range(0, len(shifts), _BLOCK_WORDS):
        # Unsigned indices skip Numba's test for negative ones, which would prevent vectorisation.
        start, word_count = np.uint64(block_start), np.uint64(min(_BLOCK_WORDS, len(shifts) - block_start))
        for flat_index in range(entry_count):
            for word in range(word_count):
                mask[word] = bitsets[0, start + word]
            quotient = flat_index
            for axis in range(len(family) - 1, -1, -1):
                bitset = starts[family[axis]] + quotient % cardinalities[family[axis]]
                quotient //= cardinalities[family[axis]]
                for word in range(word_count):
                    mask[word] &= bitsets[bitset, start + word]
            total = 0
            for word in range(word_count):
                total += _popcount(mask[word]) << shifts[start + word]
            if total == 0:
                continue
            # A rare entry's rows are in few words, and visiting only those beats the SIMD loop over all.
            index, sparse_count = flat_index, 0
            if total < _SPARSE_ROWS_PER_WORD * word_count:
                for word in range(word_count):
                    sparse_words[sparse_count] = word
                    sparse_count += mask[word] != 0
            for candidate in candidates:
                remaining_count = total
                for bitset in range(starts[candidate], starts[candidate] + cardinalities[candidate] - 1):
                    count = 0
                    if sparse_count:
                        for position in range(sparse_count):
                            word = sparse_words[position]
                            count += (
                                _popcount(mask[word] & bitsets[bitset, start + word]) << shifts[start + word]
                            )
                    else:
                        for word in range(word_count):
                            count += (
                                _popcount(mask[word] & bitsets[bitset, start + word]) << shifts[start + word]
                            )
                    counts[index] += count
                    remaining_count -= count
                    index += entry_count
                counts[index] += remaining_count  # The last state needs no pass.
                index += entry_count
    return counts


@jit_kernel
def index_rows(data: CountingData, family: np.ndarray) -> np.ndarray:
    """`compute_flat_indices`, for kernels."""
    flat_indices = np.zeros(data.codes.shape[1], np.int32)
    for variable in family:
        codes, cardinality = data.codes[variable], data.cardinalities[variable]
        for row in range(len(codes)):
            flat_indices[row] = flat_indices[row] * cardinality + codes[row]
    return flat_indices


@jit_kernel
def count_by_codes(
    data: CountingData, flat_indices: np.ndarray, entry_count: int, candidate: int
) -> np.ndarray:
    """Return the flat contingency table of (candidate, *family), given the family's index in each row."""
    codes, weights = data.codes[candidate], data.weights
    counts = np.zeros(data.cardinalities[candidate] * entry_count)
    for row in range(len(flat_indices)):
        counts[np.uint64(np.int64(codes[row]) * entry_count + flat_indices[row])] += (
            weights[row] if len(weights) else 1.0
        )
    return counts
