"""Complete programs. Run one with `python -m toolkit.examples.NAME`."""
