"""Benchmarks, and the real models that they share with the tests."""

import os

# The peers report their use over the network unless these are set when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
