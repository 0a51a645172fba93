import math
import os

import pytest

import tflite_c as tfl
from tflite_c.core import threads


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return threads.cgroup_quota(str(root / "cgroup"), str(root))


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({}, math.inf),
        ({"cgroup": "0::/\n", "cpu.max": "max 100000\n"}, math.inf),
        ({"cgroup": "0::/\n", "cpu.max": "150000 100000\n"}, 1.5),
        ({"cgroup": "0::/a/b\n", "a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ({"cgroup": "0::/{odd}\n", "{odd}/cpu.max": "300000 100000"}, 3),
        (
            {
                "cgroup": "5:memory:/x\n4:cpu,cpuacct:/docker/1\n",
                "cpu/cpu.cfs_quota_us": "50000\n",
                "cpu/cpu.cfs_period_us": "100000\n",
            },
            0.5,
        ),
        (
            {"cgroup": "4:cpu:/\n", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"},
            math.inf,
        ),
    ],
)
def test_cgroup_quota(tmp_path, files, quota):
    assert write(tmp_path, files) == quota


def test_default_grows_with_cost_up_to_the_cores_and_a_cap(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 64)
    counts = [threads.default_threads(10**power) for power in range(12)]
    assert counts == sorted(counts)
    assert (counts[0], counts[5], counts[-1]) == (1, 1, 8)
    monkeypatch.setattr(threads, "usable_cores", lambda: 3)
    assert threads.default_threads(10**12) == 3


def test_a_heavy_shape_gets_the_usable_cores(digits_path):
    net = tfl.Interpreter(digits_path, shapes={0: (256, 8, 8, 1)})
    assert net.threads == min(8, threads.usable_cores())


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_affinity_limits_the_default(run_python, digits_path):
    run_python(
        """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        assert tfl.Interpreter(sys.argv[1], shapes={0: (256, 8, 8, 1)}).threads == 1
        """,
        digits_path,
    )


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads in /proc")
@pytest.mark.parametrize("xnnpack", [True, False])
def test_one_setting_reaches_both_kinds_of_kernel(run_python, digits_path, xnnpack):
    run_python(
        f"""
        import os
        def started(count):
            before = len(os.listdir("/proc/self/task"))
            net = tfl.Interpreter(sys.argv[1], threads=count, xnnpack={xnnpack})
            net.run(np.zeros((64, 8, 8, 1), np.float32))
            return len(os.listdir("/proc/self/task")) - before
        assert started(1) == 0
        assert started(3) >= 2
        """,
        digits_path,
    )


@pytest.mark.parametrize("bad", [0, -1, 1.5, "2", 10**6])
def test_bad_counts_are_refused(digits_path, bad):
    with pytest.raises(tfl.ArgumentError, match="threads must be"):
        tfl.Interpreter(digits_path, threads=bad)
