"""Exports a network with either of PyTorch's exporters, and checks the result."""

import inspect
import warnings
from pathlib import Path
from typing import Any

import torch

from bench.catalogue import TOLERANCE, Feed, Model, relative_error
from bench.engines import OnnxRuntime
from bench.networks import NETWORKS, Network


def _tensors(network: Network, feed: Feed) -> tuple[torch.Tensor, ...]:
    return tuple(torch.from_numpy(feed[name]) for name in network.inputs)


def write_onnx(network: Network, example: Feed, exporter: str, path: Path) -> None:
    options: dict[str, Any]
    if exporter == "dynamo":
        # The shapes mirror `forward`'s parameters, of which `*inputs` counts as one.
        shapes = tuple(network.inputs.values())
        variadic = inspect.getfullargspec(network.module.forward).varargs is not None
        options = {"dynamo": True, "dynamic_shapes": (shapes,) if variadic else shapes}
    else:
        axes = network.inputs | network.outputs
        options = {"dynamo": False, "dynamic_axes": axes, "opset_version": 17}
    torch.onnx.export(
        network.module,
        _tensors(network, example),
        str(path),
        input_names=list(network.inputs),
        output_names=list(network.outputs),
        verbose=False,
        **options,
    )


def _check(model: Model, network: Network, path: Path) -> float:
    engine = OnnxRuntime(torch.get_num_threads())
    engine.open(path)
    worst = 0.0
    for dims in model.check_dims:
        feed = model.inputs(dims)
        result = network.module(*_tensors(network, feed))
        expected = result if isinstance(result, tuple) else (result,)
        for name, actual, wanted in zip(network.outputs, engine.run(feed), expected, strict=True):
            error = relative_error(actual, wanted.numpy())
            if error > TOLERANCE:
                raise ValueError(f"output '{name}' at {dims} differs from PyTorch's by {error:.1e}")
            worst = max(worst, error)
    return worst


def export(model: Model, exporter: str, path: Path) -> float:
    """Writes `path`, and its weights beside it if the exporter keeps them apart.

    Tracing can bake a size or a branch into the graph, so the file is then run at other shapes.
    Returns the largest relative error against PyTorch; raises if that is beyond the tolerance.
    """
    network = NETWORKS[model.name]()
    network.module.eval()
    with torch.no_grad(), warnings.catch_warnings():
        # The tracers warn of every branch that they might have got wrong; the check settles it.
        warnings.simplefilter("ignore")
        write_onnx(network, model.inputs(network.example_dims), exporter, path)
        return _check(model, network, path)
