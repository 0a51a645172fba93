"""Decoding with `state=True`, beside LiteRT's two ways, on one thread.

    python benchmarks/state.py [LANGUAGE_MODEL ...]

A language model is a litert-torch export, such as SmolLM2 in int8. Its tokens are checked too.
"""

import sys
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from harness import finish, interleave, litert, models_dir, report

import tflite_c as tfl

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from generate_text import generate, inputs_for


def signature_runner(path, key, state):
    """The obvious loop, which passes the state out and in again. `state` is updated."""
    runner = litert(path, 1).get_signature_runner(key)
    details = runner.get_input_details()

    def step(inputs):
        given = {name: np.asarray(value, details[name]["dtype"]) for name, value in inputs.items()}
        outputs = runner(**given, **state)
        state.update({name: outputs.pop(name) for name in state})
        return outputs

    return step


def compiled_in_place(path, key, ours):
    """CompiledModel with one buffer as both the input and the output of each state tensor."""
    model = CompiledModel.from_file(str(path))
    new_input = partial(model.create_input_buffer_by_name, key)
    state = {name: new_input(name) for name in ours.state.names}
    for name, buffer in state.items():
        buffer.write(ours.state[name].numpy())
    given = {name: new_input(name) for name in ours.inputs.names}
    logits, size = model.create_output_buffer_by_name(key, "logits"), ours.outputs[0].shape[-1]
    ends = given | state, {"logits": logits} | state

    def step(inputs):
        for name, value in inputs.items():
            given[name].write(value)
        model.run_by_name(key, *ends)
        return logits.read(size, np.float32)

    return step


def zeros_for(signature):
    pairs = zip(signature.state.names, signature.state, strict=True)
    return {name: np.zeros(tensor.shape, tensor.dtype) for name, tensor in pairs}


def compare(path, key, inputs, at_least):
    ours = tfl.Interpreter(path, threads=1, state=True).signatures[key]
    inputs = inputs(ours)
    inputs = {name: np.asarray(value, ours.inputs[name].dtype) for name, value in inputs.items()}
    contenders = {
        "ours": ours.run,
        "runner": signature_runner(path, key, zeros_for(ours)),
        "compiled": compiled_in_place(path, key, ours),
    }
    times = interleave({name: partial(call, inputs) for name, call in contenders.items()}, 6, 0.1)
    print(path.name, *(f"{name} {seconds * 1e3:.2f} ms" for name, seconds in times.items()))
    report("over the signature runner", times["runner"] / times["ours"], at_least=at_least)
    report("over CompiledModel in place", times["compiled"] / times["ours"], at_least=0.95)


def check_tokens(path, prompt=(504, 3575, 282, 4649, 314), count=32):
    """The example's loop, on our interpreter and on LiteRT's signature runners."""
    net = tfl.Interpreter(path, state=True)
    ours = list(islice(generate(net, prompt), count))
    state = zeros_for(net.signatures["decode"])
    for key, signature in net.signatures.items():
        signature.run = signature_runner(path, key, state)
    theirs = list(islice(generate(net, prompt), count))
    report(f"share of {count} tokens that are LiteRT's", np.equal(ours, theirs).mean(), at_least=1)


if __name__ == "__main__":
    small = models_dir().parent / "exports/decoder_kv_cache_f32.tflite"
    compare(small, "serving_default", lambda _: {"token": [[1]], "position": [7]}, 2)
    for path in map(Path, sys.argv[1:]):
        compare(path, "decode", lambda decode: inputs_for(decode, [504], 7), 1.5)
        check_tokens(path)
    finish()
