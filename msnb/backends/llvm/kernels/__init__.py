"""The two kernels that every lowering is made of: one pass over a shape, and a product."""
