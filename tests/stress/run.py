"""The stress runs, on Linux. With no arguments: every part at full size, on each engine.

python tests/stress/run.py
python tests/stress/run.py leaks --kinds pool view
python tests/stress/run.py corrupted --seed 5000 --count 5000
TFLITE_C_ENGINE=litert python tests/stress/run.py differential
"""

import argparse
import concurrent.futures
import faulthandler
import functools
import multiprocessing
import os
import shutil
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path[0] = str(TESTS)
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's own threads would only blur the counts

from stress import contention, corrupted, cycles, differential, forms, leaks, memcheck  # noqa: E402
from support.weighted import LAYOUTS  # noqa: E402
from tflite_c.engines.choice import VARIABLE  # noqa: E402


def in_child(function, *arguments):
    """Each measurement starts from the same small heap, with no holes for a leak to hide in."""
    context = multiprocessing.get_context("fork")
    with concurrent.futures.ProcessPoolExecutor(1, context) as executor:
        return executor.submit(function, *arguments).result()


def describe(growth):
    memory, threads, descriptors = growth
    return f"{memory / 1e6:+.2f} MB, {threads:+} threads, {descriptors:+} descriptors"


def check_leaks(options):
    passed = True
    for kind in options.kinds:
        count = (options.count or 10_000) * (100 if kind == "inference" else 1)
        growth = in_child(leaks.measure, kind, count)
        if growth is None:
            print(f"{kind}: skipped, since there is no C compiler")
            continue
        print(f"{kind} x {count:,}: {describe(growth)}", "LEAK" * bool(growth.excesses))
        passed &= not growth.excesses
    for sort, growth in in_child(leaks.planted).items():
        caught = growth.excesses == [sort]
        print(f"planted leak of {sort}: {describe(growth)}", "caught" if caught else "MISSED")
        passed &= caught
    return passed


def check_threads(options):
    counts = in_child(contention.run, options.seconds, options.seed)
    print(f"{contention.THREADS} threads for {options.seconds:g} s: {dict(counts.most_common())}")
    return counts["run"] > 0


def check_api(options):
    sizes = {"TFLITE_C_MACHINE_RUNS": options.count or 400, "TFLITE_C_MACHINE_SEED": options.seed}
    command = [sys.executable, "-m", "pytest", "-q", TESTS / "stress" / "test_api_machine.py"]
    environment = os.environ | {name: str(value) for name, value in sizes.items()}
    return subprocess.run(command, env=environment, check=False).returncode == 0


def check_valgrind(_):
    if shutil.which("valgrind") is None:
        print("valgrind is not installed")
        return False
    passed, processes, findings = memcheck.run()
    print(f"{len(findings)} invalid accesses in {processes} processes", *findings, sep="\n")
    caught = bool(memcheck.planted())
    print("planted read of freed memory:", "caught" if caught else "MISSED")
    return passed and processes > 0 and caught and not findings


def check_corrupted(options):
    seeds = range(options.seed, options.seed + (options.count or 10_000))
    counts = in_child(corrupted.run, seeds, options.files)
    print(f"seeds {seeds[0]} to {seeds[-1]}: {dict(counts.most_common())}")
    return counts.keys() <= corrupted.SOUND


def check_differential(options):
    seeds = range(options.seed, options.seed + (options.count or 5_000))
    differential.examine(0)  # which warms what the children inherit
    counts = differential.run(seeds)
    print(f"graphs {seeds[0]} to {seeds[-1]}: {dict(counts.most_common())}")
    return counts.keys() == {"ran"}


def check_forms(_):
    engine, faults, count = os.environ[VARIABLE], [], 0
    for operator in LAYOUTS:
        names = forms.trusted(operator, engine) + forms.untrusted(operator, engine)
        faults += forms.faults(operator, engine, names, every=True)
        count += len(names)
    print(f"{count} forms, {len(faults)} faults", *faults, sep="\n")
    return not faults


PARTS = {
    "differential": functools.partial(in_child, check_differential),
    "forms": functools.partial(in_child, check_forms),
    "leaks": check_leaks,
    "threads": check_threads,
    "api": check_api,
    "valgrind": check_valgrind,
    "corrupted": check_corrupted,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="part", help=f"any of: {', '.join(PARTS)}")
    add("--seed", type=int, default=0, help="the first seed")
    add("--count", type=int, help="cycles or copies (10,000), graphs (5,000), API sequences (400)")
    add("--seconds", type=float, default=300, help="for threads")
    add("--kinds", nargs="+", choices=cycles.KINDS, default=list(cycles.KINDS), metavar="KIND")
    add("--files", nargs="+", type=Path, default=(), help="corrupt these models instead")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no part is named {min(unknown)!r}")
    faulthandler.enable()
    sys.stdout.reconfigure(line_buffering=True)
    failed = []
    for engine in [os.environ[VARIABLE]] if os.environ.get(VARIABLE) else ["tflite", "litert"]:
        print(f"On the {engine} engine:")
        os.environ[VARIABLE] = engine
        failed += [f"{n} on {engine}" for n in options.parts or PARTS if not PARTS[n](options)]
    print(f"FAILED: {', '.join(failed)}" if failed else "passed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
