"""What happens to values in registers: LLVM IR as text, and the arithmetic that is written with it."""
