"""Runs a small graph network on the CPU as one numba kernel, forward and backward.

A network this small spends its time between torch's calls and waiting for memory. Here each lane of the
processor's vectors holds one row of the batch, and a few rows at a time pass through all layers in the cache.
"""
