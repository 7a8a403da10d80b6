"""Greedy decoding of 50 tokens by a model of GPT-2's size, in one compiled loop, against eager PyTorch.

    python benchmarks/decoding.py [torch=PYTHON] [CACHE ...]

The cache of keys and values is "concatenated", and so has a size that only the run knows; "filled" in place
and read by a slice; or filled in place and "masked". The weights are random. Run it on an idle machine.
"""

import json
import math
import resource
import subprocess
import sys
import time

import numpy as np

LAYERS, WIDTH, HEADS, WORDS, PLACES = 12, 768, 12, 50_257, 1024
PROMPT, TOKENS, CALLS = 14, 50, 7
CACHES = "concatenated", "filled", "masked"


def arrays():
    """The two embeddings, each layer's matrices and biases, and the keys and values of a prompt."""
    random = np.random.default_rng(0)

    def spread(*shape):
        values = random.random(shape, np.float32)
        values -= 0.5
        values *= 4 / math.sqrt(shape[-1])
        return values

    sizes = (3 * WIDTH, WIDTH), (WIDTH, WIDTH), (4 * WIDTH, WIDTH), (WIDTH, 4 * WIDTH)
    yield from (spread(WORDS, WIDTH), 20 * spread(PLACES, WIDTH))
    yield from (spread(*shape) for _ in range(LAYERS) for size in sizes for shape in (size, size[:1]))
    yield from (spread(HEADS, PROMPT, WIDTH // HEADS) for _ in range(2 * LAYERS))


def decoder(ops, weights, cache):
    """One function for both frameworks. `ops` has the few operations that they spell differently."""
    words, places = weights[:2]
    layers = [weights[start : start + 8] for start in range(2, len(weights), 8)]

    def attend(q, keys, values, place):
        if cache == "filled":
            keys, values = keys[:, : place + 1], values[:, : place + 1]
        scores = q @ keys.swapaxes(1, 2) / math.sqrt(WIDTH // HEADS)
        if cache == "masked":
            scores = scores.masked_fill(ops.arange(PROMPT + TOKENS) > place, -math.inf)
        return (ops.softmax(scores, -1) @ values).reshape(1, WIDTH)

    def stored(past, new, place):
        if cache == "concatenated":
            return ops.cat([past, new], 1)
        past[:, place] = new[:, 0]
        return past

    def decode(token, *prompt):
        room = (HEADS, TOKENS * (cache != "concatenated"), WIDTH // HEADS)
        past = [ops.cat([each, ops.zeros(room)], 1) for each in prompt]
        tokens = ops.zeros(TOKENS)
        for step in range(TOKENS):
            place = PROMPT + step
            x = words[token] + places[place]
            for index, (qkv, qkv_bias, out, out_bias, up, up_bias, down, down_bias) in enumerate(layers):
                q, k, v = ops.linear(ops.norm(x), qkv, qkv_bias).reshape(3, HEADS, 1, -1)
                past[2 * index] = stored(past[2 * index], k, place)
                past[2 * index + 1] = stored(past[2 * index + 1], v, place)
                x = x + ops.linear(attend(q, past[2 * index], past[2 * index + 1], place), out, out_bias)
                x = x + ops.linear(ops.gelu(ops.linear(ops.norm(x), up, up_bias)), down, down_bias)
            token = (ops.norm(x) @ words.T).argmax(1)
            tokens[step] = token[0]
        return tokens

    return decode


def operations(library, functional, tensor):
    scale, shift = tensor(np.ones(WIDTH, np.float32)), tensor(np.zeros(WIDTH, np.float32))

    class Operations:
        arange, cat, zeros = library.arange, library.cat, library.zeros
        linear, softmax = functional.linear, functional.softmax

        def norm(x):
            return functional.layer_norm(x, (WIDTH,), scale, shift, 1e-5)

        def gelu(x):
            return functional.gelu(x, approximate="tanh")

    return Operations


def measure(framework, cache):
    if framework == "torch":
        import torch

        torch.set_grad_enabled(False)
        ops, weight, tensor = operations(torch, torch.nn.functional, torch.tensor), torch.tensor, torch.tensor
    else:
        import msnb as ms
        from msnb import mint

        ops, weight, tensor = operations(mint, mint.nn.functional, ms.Tensor), ms.Parameter, ms.Tensor
    made = arrays()
    decode = decoder(ops, [weight(next(made)) for _ in range(2 + 8 * LAYERS)], cache)
    decode, inputs, times = decode if framework == "torch" else ms.jit(decode), [*map(tensor, made)], []
    for _ in range(CALLS if framework == "msnb" else 3):
        start = time.perf_counter()
        tokens = decode(tensor([7]), *inputs).tolist()
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"figures": [times[0], max(times), min(times[-2:]), peak], "tokens": tokens}


def main(arguments):
    pythons = {"msnb": sys.executable, **dict(each.split("=", 1) for each in arguments if "=" in each)}
    print(f"{'':20}{'first, s':>11}{'longest, s':>11}{'hot, s':>11}{'peak, MB':>11}")
    for cache in [each for each in arguments if "=" not in each] or CACHES:
        decoded = []
        for framework, python in pythons.items():
            command = [python, __file__, "--measure", framework, cache]
            result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            print(f"{cache:14}{framework:6}", *(f"{each:10.3g}" for each in result["figures"]), flush=True)
            decoded.append(result["tokens"])
        if any(tokens != decoded[0] for tokens in decoded):
            sys.exit(f"the tokens differ: {decoded}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        main(sys.argv[1:])
