"""Influence diagrams: policies are parameters of the polynomial, and its derivatives value each option."""
