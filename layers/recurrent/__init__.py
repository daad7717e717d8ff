"""Layers that run along the time axis."""
