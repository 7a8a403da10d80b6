"""Models that are written in ONNX's text, for msnb to load and for onnxruntime to check."""

import numpy as np
import onnx
from exchange.runtime import session_of
from onnx import numpy_helper

import msnb as ms
from msnb import nn
from msnb.core import trees


def model_of(text, opset=21, producer="", **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "own": 1], producer_name: "{producer}">'
    model = onnx.parser.parse_model(header + text)
    arrays = {
        name: np.asarray(data, None if hasattr(data, "dtype") else "f") for name, data in weights.items()
    }
    model.graph.initializer.extend(numpy_helper.from_array(data, name) for name, data in arrays.items())
    return model


def saved(folder, model, *settings, **weights):
    model = model_of(model, *settings, **weights) if isinstance(model, str) else model
    (path := folder / "model.onnx").write_bytes(model.SerializeToString())
    return path


def net_of(folder, model, *settings, **weights):
    return nn.GraphCell(ms.load(saved(folder, model, *settings, **weights)))


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def agrees_with_onnxruntime(path, *calls):
    """Eagerly, compiled for each call, and compiled once for the sizes that the file declares."""
    graph, session = ms.load(path), session_of(path)
    net, general = nn.GraphCell(graph), nn.GraphCell(graph)
    general.set_inputs(*graph.blank_inputs({}))
    for arrays in calls:
        expected = session.run(
            None, {each.name: np.asarray(a) for each, a in zip(session.get_inputs(), arrays)}
        )
        for run in net, net.compile_and_run, general.compile_and_run:
            results = trees.leaves(run(*(ms.Tensor(np.asarray(each)) for each in arrays)))
            for actual, wanted in zip(results, trees.leaves(expected), strict=True):
                np.testing.assert_allclose(actual.asnumpy(), wanted, 1e-4, 1e-5, strict=True)
    return net
