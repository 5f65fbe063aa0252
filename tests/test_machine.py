"""The cores and memory of a job whose limits are on a cgroup of its own, as under Slurm or systemd."""

import pytest

from specviz.system import machine


@pytest.fixture(autouse=True)
def large_host(monkeypatch):
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("CPU_CORES", raising=False)


def cgroups(folder, membership, files):
    for name, text in {"membership": membership, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    return folder, folder / "membership"


VERSION_2 = {
    "slurm/job/cpu.max": "400000 100000",
    "slurm/job/step/cpu.max": "max 100000",
    "slurm/memory.max": "9000",
    "slurm/job/memory.high": "8000",
    "slurm/job/step/memory.max": "max",
    "slurm/other/cpu.max": "100000 100000",
    "slurm/other/memory.max": "1",
}
VERSION_1 = {
    "cpu/cpu.cfs_quota_us": "-1",
    "cpu/cpu.cfs_period_us": "100000",
    "cpu/job/cpu.cfs_quota_us": "400000",
    "cpu/job/cpu.cfs_period_us": "100000",
    "memory/user/job/memory.limit_in_bytes": "8000",
}
CONTAINER = {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000", "memory.max": "8000"}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/slurm/job/step", VERSION_2),
        ("4:memory:/user/job\n2:cpu,cpuacct:/job\n1:cpuset:/\n0::/", VERSION_1),
        ("2:cpu,cpuacct:/docker/abc", CONTAINER),
    ],
    ids=["version 2", "version 1", "a container that sees only its own"],
)
def test_the_least_limit_on_the_job_or_above_it_holds(tmp_path, membership, files):
    paths = cgroups(tmp_path, membership, files)
    assert (machine.cpu_share(*paths), machine.memory(*paths)) == (4, 8000)


@pytest.mark.parametrize(("cores", "threads"), [(2.3, 2), (3.0, 3), (0.5, 1)])
def test_a_part_of_a_core_gets_no_thread(tmp_path, monkeypatch, cores, threads):
    assert machine.cpu_share(*cgroups(tmp_path, "0::/", {"cpu.max": f"{round(cores * 1000)} 1000"})) == threads
    monkeypatch.setenv("CPU_CORES", str(cores))
    assert machine.cpu_share(tmp_path / "none", tmp_path / "none") == threads
