"""Sweeps the forms of weighted nodes against NumPy, with XNNPACK and without."""

import warnings
from itertools import product

import tflite_c as tfl
from support import weighted
from tflite_c.engines.quirks import Kernels
from tflite_c.engines.quirks.forms import trusted_forms

_WEIGHTS = (
    "int8 tensor|channel plain|zero|live",
    "int4|int2 tensor|channel plain|odd",
    "int16 tensor|channel plain",
    "uint8 tensor zero",
)
_BLOCKS = "int4|int8|int2 block|shortblock plain"
_FLOATS = "float16 none plain|live"
_SPARSE = "float32 none sparse|sparse4|sparse16", "int8 tensor sparse|sparse16"


def _expand(*patterns):
    choices = ([word.split("|") for word in pattern.split()] for pattern in patterns)
    return [" ".join(words) for choice in choices for words in product(*choice)]


def _candidates(operator):
    """What a converter might write, and some forms that none does."""
    if operator in ("EMBEDDING_LOOKUP", "GATHER"):
        return _expand(*(f"int32 {w} none float32" for w in (*_WEIGHTS, _BLOCKS, _FLOATS)))
    if operator == "DEQUANTIZE":
        others = ("int16 tensor|channel plain|zero", "int4|int2 tensor|channel plain|zero+odd")
        return _expand(*(f"none {weights} none float32" for weights in (*others, _BLOCKS)))
    real, whole, wide = "float32", "int32", "int32|int64"
    if operator == "BATCH_MATMUL":
        real = whole = wide = "none"
    elif operator in ("FULLY_CONNECTED", "TRANSPOSE_CONV"):
        real, whole, wide = (f"none|{bias}" for bias in (real, whole, wide))
    return _expand(
        *(f"float32 {w} {real} float32" for w in (*_WEIGHTS, _BLOCKS, _FLOATS, *_SPARSE)),
        *(f"int8 {weights} {whole} int8|int16" for weights in _WEIGHTS),
        *(f"int16 {weights} {wide} int16" for weights in _WEIGHTS),
        f"float16 {_FLOATS} {real.replace('32', '16')} float16",
    )


def _trust(operator, engine, form):
    known = trusted_forms(operator, engine == "litert")
    return known.get(form.replace("equal", "channel").replace("shortblock", "block"), Kernels(0))


def trusted(operator, engine):
    """Also with equal scales in all channels and with short blocks, which are special cases."""
    forms = [form for form, who in trusted_forms(operator, engine == "litert").items() if who]
    forms = [form for form in forms if not ("odd" in form and form.split()[1] == "int8")]
    equal = [form.replace("channel", "equal") for form in forms if "channel" in form]
    return (
        forms + equal + [form.replace("block", "shortblock") for form in forms if "block" in form]
    )


def untrusted(operator, engine):
    return [form for form in _candidates(operator) if not _trust(operator, engine, form)]


def faults(operator, engine, forms, *, every):
    """A description of each. Without `every`, the forms take turns at the layouts."""
    found = []
    for turn, form in enumerate(forms):
        cases = list(enumerate(weighted.cases(operator, form)))
        if cases and not every:
            cases = [cases[turn % len(cases)]]
        for (layout, case), xnnpack in product(cases, (True, False)):
            if problem := _problem(case, engine=engine, xnnpack=xnnpack):
                found.append(f"{operator} {form}, layout {layout}, {xnnpack=}: {problem}")
    return found


def _problem(case, **settings):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", tfl.FallbackWarning)
            net = tfl.Interpreter(case.model, threads=1, optimize=False, **settings)
            results = [net.run(*case.inputs)[0] for _ in range(2)]
    except (tfl.TFLiteError, tfl.FallbackWarning) as error:
        return repr(error)
    return None if all(map(case.is_met_by, results)) else "a wrong answer"
