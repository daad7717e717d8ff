"""Layers that prepare raw numbers, categories, text and images."""
