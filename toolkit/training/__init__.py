"""How models are trained, evaluated and run: what stands behind `compile`, `fit`, `evaluate` and `predict`."""
