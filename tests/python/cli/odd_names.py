"""A model whose every name is awkward."""

import numpy as np
import small_models as small
from onnx import helper

# Protobuf's writer refuses what is not UTF-8, so this stands in for such bytes.
_STAND_IN, _NOT_UTF8 = b"@@@@", b"\xff\xc0\x80\xe2"

#: Each name as the file has it, and as Anyshape gives it.
NAMES = {
    **{
        name: name
        for name in [
            "../../escaped",
            "/etc/absolute",
            "..",
            "-rf",
            "a/b",
            "a_b",
            "A_B",
            "a\\b",
            'it\'s "quoted" {} %s $HOME',
            "</script><script>document.title='run'</script><!--",
            "<img src=x onerror=\"document.title='run'\">&amp;",
            "\x1b]0;title\x07\x1b[31m\r\nerror: forged\x7f\x9b",
            "\u202eexe.npy\u2028",
            "名前 ñ 🙂",
            "threads",
            "i0",
            "é" * 5000 + "1",
            "é" * 5000 + "2",
            "zero\\x00byte",
        ]
    },
    "zero\0byte": "zero\\x00byte_",
    "bad@@@@": "bad\\xff\\xc0\\x80\\xe2",
}


def save(folder):
    """For each name N, node N adds its position to the input N of size N, giving "N!"."""
    nodes, inputs, outputs, weights = [], [], [], {}
    for position, name in enumerate(NAMES):
        nodes.append(helper.make_node("Add", [name, f"{name}w"], [f"{name}!"], name=name))
        inputs.append(small.tensor(name, [name]))
        outputs.append(small.tensor(f"{name}!", [name]))
        weights[f"{name}w"] = np.float32(position)
    model = small.model_of(nodes, inputs, outputs, **weights)
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString().replace(_STAND_IN, _NOT_UTF8))
    return path
