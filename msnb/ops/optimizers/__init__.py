"""One step of each optimizer. The operator classes here and the optimizers of `nn` share the formulas."""
