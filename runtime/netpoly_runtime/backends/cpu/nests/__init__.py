"""Loop nests: a contraction table as generated machine code, with one row in each SIMD lane."""
