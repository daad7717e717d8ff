"""Pooling over windows, over whole axes, and down to a given size."""
