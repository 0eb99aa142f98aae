"""Assign slots to messages, and reuse those of messages that no later equation reads."""

from bisect import insort
from collections.abc import Sequence
from itertools import pairwise

from netpoly_runtime.backends.cpu.nests.equations import Equation, Tensor


def allocate_messages(equations: Sequence[Equation], first_slot: int) -> tuple[dict[Tensor, int], int]:
    """Return each message's first slot, the lowest that is free, and the total number of slots."""
    last_reader = {operand: equation for equation in equations for operand in equation.operands}
    slots: dict[Tensor, int] = {}
    live_ranges, slot_count = [(0, first_slot)], first_slot
    for equation in equations:
        if (result := equation.result).slot is None:
            gaps = (stop for (_, stop), (start, _) in pairwise(live_ranges) if start - stop >= result.size)
            slots[result] = slot = next(gaps, live_ranges[-1][1])
            insort(live_ranges, (slot, slot + result.size))
            slot_count = max(slot_count, slot + result.size)
        for operand in dict.fromkeys(equation.operands):
            if operand in slots and last_reader[operand] is equation:
                live_ranges.remove((slots[operand], slots[operand] + operand.size))
    return slots, slot_count
