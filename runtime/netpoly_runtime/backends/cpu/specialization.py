"""`KernelSpec`: everything that a kernel's machine code depends on."""

import hashlib
import zlib
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from netpoly_runtime.backends.cpu.cost_model import select_width
from netpoly_runtime.ir.contraction_table import ContractionTable
from netpoly_runtime.ir.program import Form, Program, Table
from netpoly_runtime.ir.term_table import TermTable
from netpoly_runtime.semiring import Semiring

INVALID_CODE = -1
"""The batch kernel's return value for a state code that is out of range."""

_TERMS_PER_FLAG_CHECK = 4096
_MAX_SCALED_WIDTH = 8


@dataclass(frozen=True)
class KernelSpec:
    form: Form | Literal["nests"]
    semiring: Semiring
    width: int = 1
    """The number of rows in a SIMD vector."""
    is_scaled: bool = False
    """Whether every number has an extended exponent."""
    is_conditioned: bool = False
    unrolled_table: TermTable | None = field(default=None, compare=False, repr=False)
    unrolled_key: str = ""
    term_count: int = field(default=_TERMS_PER_FLAG_CHECK, compare=False, repr=False)
    nest_slot_count: int = field(default=0, compare=False, repr=False)

    @classmethod
    def select(cls, program: Program, table: Table, is_batch: bool, max_state_count: int = 0) -> "KernelSpec":
        """max_state_count: of any variable that a batch's rows may observe."""
        is_conditioned = program.lookups is not None
        if isinstance(table, ContractionTable):
            return cls("sliced", program.semiring, is_conditioned=is_conditioned)
        width = select_width(table, max_state_count) if is_batch else 1
        spec = cls(
            "table", program.semiring, width, is_conditioned=is_conditioned, term_count=len(table.left)
        )
        if not program.is_unrolled:
            return spec
        # The machine code depends on the table's structure, and on which of its constants are 1.
        structure = table._replace(constants=table.constants == 1)
        key = hashlib.sha256(b"|".join(np.asarray(part).tobytes() for part in structure)).hexdigest()
        return replace(spec, form="formulas", unrolled_table=table, unrolled_key=key)

    @property
    def shared(self) -> "KernelSpec":
        """The kernel that all such programs share. That of term tables also calls linked formulas."""
        form = "table" if self.form == "formulas" else self.form
        return KernelSpec(form, self.semiring, self.width, self.is_scaled, self.is_conditioned)

    @property
    def checks_range(self) -> bool:
        """Whether the kernel can underflow or overflow, and so tests the floating-point flags."""
        return self.semiring.divides and not self.is_scaled

    @property
    def check_interval(self) -> int:
        """The number of rows between two tests of the flags, each of which stalls the processor."""
        return self.width * max(1, _TERMS_PER_FLAG_CHECK // (256 + self.term_count))

    @property
    def kernel_id(self) -> int:
        return zlib.crc32(repr(self).encode())

    @property
    def fallback(self) -> "KernelSpec":
        """The kernel for rows that underflow or overflow. They are too rare to justify unrolling."""
        if not self.checks_range:
            return self
        form: Form = "sliced" if self.form in ("sliced", "nests") else "table"
        width = 1 if form == "sliced" else min(self.width, _MAX_SCALED_WIDTH)
        return KernelSpec(form, self.semiring, width, is_scaled=True, is_conditioned=self.is_conditioned)
