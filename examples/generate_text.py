"""Continue a text with a language model whose cache stays inside the interpreter.

    pip install "tokenizers>=1"
    python examples/generate_text.py model.tflite tokenizer.json "The capital of France is"

The model is one from litert-torch: it has a "decode" signature and usually "prefill_N" ones, which
take `tokens`, `input_pos`, a cache, and perhaps a `mask`.
"""

import argparse
from itertools import islice

import numpy as np

import tflite_c as tfl


def inputs_for(signature, tokens, start):
    """The tokens, padded to the signature's length. Later tokens overwrite the padding."""
    length = signature.inputs["tokens"].shape[1]
    positions = np.arange(start, start + length)
    inputs = {"tokens": [tokens + [0] * (length - len(tokens))], "input_pos": positions}
    if "mask" in signature.inputs.names:
        context = np.arange(signature.inputs["mask"].shape[-1])
        inputs["mask"] = np.where(context <= positions[:, None], 0, -np.inf)[None, None]
    return inputs


def generate(net, prompt):
    """Yield the likeliest next token, again and again, until the cache is full."""
    decode, tokens, done = net.signatures["decode"], list(prompt), 0
    room = max(decode.state[0].shape)
    net.reset()
    for name, prefill in net.signatures.items():
        length = prefill.inputs["tokens"].shape[1]
        while name.startswith("prefill") and done < len(tokens) - 1 and done + length <= room:
            part = tokens[done:-1][:length]
            prefill.run(inputs_for(prefill, part, done))
            done += len(part)
    for position in range(done, room):
        logits = decode.run(inputs_for(decode, [tokens[position]], position))["logits"]
        if position == len(tokens) - 1:
            tokens.append(int(logits.argmax()))
            yield tokens[-1]


def main():
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(usage=__doc__)
    for name in ("model", "tokenizer", "prompt"):
        parser.add_argument(name)
    parser.add_argument("--tokens", type=int, default=32, help="how many to add")
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(arguments.tokenizer).compile()
    if not (prompt := tokenizer.encode(arguments.prompt).ids):
        parser.error("the prompt is empty")
    with tfl.Interpreter(arguments.model, state=True) as net:
        tokens = list(islice(generate(net, prompt), arguments.tokens))
    text = tokenizer.decode(prompt + tokens)
    print("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text))


if __name__ == "__main__":
    main()
