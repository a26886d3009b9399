import pytest

from lpath_stream.common.machine import usable_cores, usable_memory


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "150000 100000"}, 2),
        ({"slice/unit/cpu.max": "max 100000", "slice/cpu.max": "400000 100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cores_are_counted_within_the_containers_quota(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(64), raising=False)
    for name, text in {"../../../proc/self/cgroup": "0::/slice/unit\n", **files}.items():
        (path := (tmp_path / "sys/fs/cgroup" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert usable_cores(tmp_path) == cores


@pytest.mark.parametrize(
    ("cgroups", "files"),
    [
        ("0::/", {"memory.max": "1000"}),
        ("0::/slice/unit", {"slice/unit/memory.max": "max", "slice/memory.max": "1000"}),
        ("0::/slice/unit", {"slice/unit/memory.max": "1000", "slice/memory.max": "2000"}),
        ("4:memory:/docker/id\n1:cpu:/\n0::/", {"memory/memory.limit_in_bytes": "1000"}),
    ],
)
def test_memory_is_counted_within_the_containers_limit(tmp_path, cgroups, files):
    assert usable_memory(tmp_path) is None
    for name, text in {"../../../proc/self/cgroup": cgroups, **files}.items():
        (path := (tmp_path / "sys/fs/cgroup" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert usable_memory(tmp_path) == 1000
