"""Exports a call, and runs the file in onnxruntime."""

import numpy as np
import onnx
import onnxruntime

import msnb as ms
from msnb.core import trees


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class Exported:
    def __init__(self, folder, function, *inputs):
        self.path = folder / "model.onnx"
        ms.export(function, *inputs, file_name=self.path, file_format="ONNX")
        onnx.checker.check_model(self.path, full_check=True)
        self.model, self.session = onnx.load(self.path), session_of(self.path)

    @property
    def operators(self):
        return [node.op_type for node in self.model.graph.node if node.op_type != "Identity"]

    def __call__(self, *inputs):
        arrays = (np.asarray(each.asnumpy() if isinstance(each, ms.Tensor) else each) for each in inputs)
        return self.session.run(None, {each.name: a for each, a in zip(self.session.get_inputs(), arrays)})

    def loaded_again(self, *inputs):
        tensors = (each if isinstance(each, ms.Tensor) else ms.Tensor(np.asarray(each)) for each in inputs)
        return [each.asnumpy() for each in trees.leaves(ms.nn.GraphCell(ms.load(self.path))(*tensors))]

    def agrees(self, function, *inputs, tolerance=1e-4):
        """With the function itself, run eagerly. So does the file when msnb loads it again."""
        leaves = (e.to_dense() if isinstance(e, ms.RowTensor) else e for e in trees.leaves(function(*inputs)))
        expected = [np.asarray(each.asnumpy() if isinstance(each, ms.Tensor) else each) for each in leaves]
        given = [*trees.leaves(inputs)]
        for actual, wanted in zip([*self(*given), *self.loaded_again(*given)], expected * 2, strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(actual.astype(float), wanted.astype(float), tolerance, tolerance / 10)


def checked(folder, function, *inputs, **tolerance):
    exported = Exported(folder, function, *inputs)
    exported.agrees(function, *inputs, **tolerance)
    return exported
