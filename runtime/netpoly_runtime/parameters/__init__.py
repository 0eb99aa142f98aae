"""The numbers of a network at run time: their validation, their replacement, and the fingerprint."""
