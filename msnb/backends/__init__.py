"""Running graphs: first on the evaluator, and once they are hot as generated Python."""
