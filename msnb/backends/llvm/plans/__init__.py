"""A plan is the stage between the graph and LLVM IR: steps, over views of buffers."""
