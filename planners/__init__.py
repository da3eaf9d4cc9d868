"""Sampling planners over any forward model: tensors in, tensors out."""
