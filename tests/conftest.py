"""What holds for every Python test, and for the programs that it starts."""

import os

# The peers report their use over the network unless these are set when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
