"""Layers that rescale their inputs, or a kernel, by its own statistics."""
