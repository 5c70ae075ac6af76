"""Finds the devices of Anyshape and PyTorch, in a worker, since starting a driver may hang."""

import importlib
import sys
from contextlib import closing

import anyshape
from bench.hardware.workers import Clock, Worker


class _Survey:
    def devices(self) -> list[anyshape.Device]:
        return anyshape.devices()

    def torch(self, device: str) -> str:
        torch = importlib.import_module("torch")
        if device == "cpu":
            return f"PyTorch {torch.__version__} runs on the CPU."
        return f"PyTorch {torch.__version__} runs on {torch.cuda.get_device_name()}."


def describe_torch(device: str, clock: Clock) -> str:
    """Raises a Failure if it is missing, or lacks that device."""
    with closing(Worker(_Survey, clock)) as worker:
        return str(worker.call("torch", device))


def choose_devices(wanted: list[str] | None, clock: Clock) -> list[anyshape.Device]:
    """A software device is taken only if it is named, or there is no other."""
    with closing(Worker(_Survey, clock)) as worker:
        devices: list[anyshape.Device] = worker.call("devices")
    gpus = [device for device in devices if device.kind != "cpu"]
    real = [device for device in gpus if device.kind != "software"]
    if not (wanted or gpus):
        sys.exit("error: there is no Vulkan, CUDA or HIP device; is the GPU's driver installed?")

    def find(name: str) -> anyshape.Device:
        for device in (*real, *devices):
            if name in (device.name, device.name.partition(":")[0]):
                return device
        sys.exit(f"error: there is no device '{name}', only {', '.join(map(str, devices))}")

    return list(dict.fromkeys(map(find, wanted))) if wanted else real or gpus
