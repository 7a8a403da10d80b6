"""Tools that look into a call. They compute, and know nothing of Jupyter or of drawing.

debugger.py     with steps.py
checker/        with cuts.py, which finds where a gradient is cut
profiler.py     with memory.py, which finds the peak, and ledger.py, which counts each array's holders
layers.py       with activity.py, which watches a run, layer_rows.py, and health.py, which finds what is amiss
comparison.py   with traces.py, which keeps a run's arrays, and parting.py, which searches them
replay.py       how most of them run a call; calls.py, sandbox.py, layer_tree.py and wording.py are shared too
"""
