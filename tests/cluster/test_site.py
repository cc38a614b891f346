import os
import shlex
import subprocess
from pathlib import Path

import dask.config
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import dgm
from dgm import InputError
from dgm.cluster import network
from dgm.cluster.site import Site
from dgm.engine.dask_settings import WORKER_SETTINGS

SHIPPED = sorted((Path(__file__).parents[2] / "cluster_configs").glob("*.yaml"))
MINIMAL = "jobqueue:\n  slurm:\n    cores: 2\n    memory: 4GB\n"


@pytest.mark.parametrize("mode", ["dask", "array"])
@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_the_shipped_files_give_valid_scripts_and_a_dry_run_writes_nothing(path, mode, tmp_path):
    scripts = dgm.submit("data.csv", out=tmp_path / "run", cluster=path, mode=mode, dry_run=True)
    assert scripts.count("#!/usr/bin/env bash") == 2 and ("--array=" in scripts) == (mode == "array")
    subprocess.run(["bash", "-n"], input=scripts, text=True, check=True)
    assert not list(tmp_path.iterdir())


def test_dask_jobqueues_own_template_is_accepted(tmp_path):
    import dask_jobqueue

    template = Path(dask_jobqueue.__file__).with_name("jobqueue.yaml").read_text()
    path = tmp_path / "site.yaml"
    path.write_text(template.replace("cores: null", "cores: 3").replace("memory: null", "memory: 6GB"))
    assert "--cpus-per-task=3" in Site.read(path, None, None).script([])


def test_an_unquoted_walltime_keeps_its_meaning(tmp_path):
    (path := tmp_path / "site.yaml").write_text(MINIMAL + "    walltime: 12:00:00\n    account: 0123\n")
    script = Site.read(path, None, None).script([])
    assert "#SBATCH -t 12:00:00" in script and "#SBATCH -A 0123" in script


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "jobqueue"),
        ("jobqueue:\n  pbs:\n    cores: 1", "slurm"),
        ("jobqueue: [", "expected"),
        ("jobqueue:\n  slurm:\n    cores: 2", "`memory`"),
        ("jobqueue:\n  slurm: 3", "must hold settings"),
        (MINIMAL.replace("4GB", "4"), "needs a unit"),
        (MINIMAL.replace("4GB", "lots"), "lots"),
        (MINIMAL.replace("2", "0"), "cores"),
        (MINIMAL + "    partition: a", "no setting 'partition'"),
        (MINIMAL + "    queue: [a, b]", "must be text"),
        (MINIMAL + "dgm:\n  mode: mpi", "mode"),
        ("[" * 50_000, "configuration"),
        ("#" * 200_000, "bytes long"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_file_gets_its_cause(tmp_path, text, cause):
    (path := tmp_path / "site.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        Site.read(path, None, None)


@given(st.text("a '\"$();`&%#*\n\\é", min_size=1))
def test_a_path_stays_text(name):
    site = Site.read(SHIPPED[0], "dask", None)
    site.job["python"] = shlex.join(["printf", "%s\\0"])
    for script, expected in (
        (site.script(["task", f"/{name}"]), f"/{name}"),
        (site.worker_script("tls://127.0.0.1:1", Path(f"/{name}")), f"/{name}/key.pem"),
    ):
        assert expected in subprocess.run(
            ["bash"], input=script, capture_output=True, text=True
        ).stdout.split("\0")


def test_what_a_job_cannot_take_is_refused(tmp_path):
    common = {"out": tmp_path / "run", "cluster": SHIPPED[0], "dry_run": True}
    with pytest.raises(InputError, match="Python object"):
        dgm.submit("data.csv", knowledge={"tiers": []}, **common)
    with pytest.raises(InputError, match="no Dask cluster"):
        dgm.submit("data.csv", mode="array", dashboard=True, **common)


def site_with(tmp_path, settings):
    (path := tmp_path / "site.yaml").write_text(
        yaml.safe_dump({"jobqueue": {"slurm": {"cores": 1, "memory": "1GB"} | settings}})
    )
    return Site.read(path, None, None)


def worker_arguments(site):
    site.job["python"] = shlex.join(["printf", "%s\\0"])
    script = site.worker_script("tls://127.0.0.1:1", Path("/keys"))
    environment = {"HOME": "/my home", "FAST": "/a disk", "PATH": os.environ["PATH"]}
    return subprocess.run(
        ["bash"], input=script, capture_output=True, text=True, env=environment
    ).stdout.split("\0")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"dashboard_address": ":8787"}, {"dashboard": "127.0.0.1:8787"}),
        ({"dashboard-address": 8787}, {"dashboard": "127.0.0.1:8787"}),
        ({"dashboard_address": None, "dashboard": False, "idle_timeout": "1h"}, {"dashboard": "127.0.0.1:0"}),
        ({"host": "tcp://127.0.0.1:8786", "protocol": "tcp"}, {"host": "127.0.0.1", "port": 8786}),
        ({"host": "0.0.0.0", "port": 8786}, {"host": None, "port": 8786}),
    ],
)
def test_scheduler_options_never_mean_every_interface(tmp_path, options, expected):
    assert expected.items() <= site_with(tmp_path, {"scheduler-options": options}).listen.items()


@pytest.mark.parametrize(
    ("settings", "argument"),
    [
        ({"local-directory": "/a 'b' $(echo c) `d`"}, "/a 'b' $(echo c) `d`"),
        ({"local-directory": "$FAST/my work"}, "/a disk/my work"),
        ({"local_directory": "${UNSET:-/tmp}/a"}, "/tmp/a"),
        ({"local-directory": "~/a"}, "/my home/a"),
        ({"death-timeout": "2m"}, "120"),
        ({"scheduler-options": {"contact_address": "localhost"}}, "tls://localhost:1"),
    ],
)
def test_settings_reach_the_worker(tmp_path, settings, argument):
    assert argument in worker_arguments(site_with(tmp_path, settings))


def test_a_worker_job_gets_the_settings_of_a_private_cluster(tmp_path):
    script = site_with(tmp_path, {"interface": "lo", "python": "env -0 #"}).worker_script("tls://a:1", Path())
    printed = subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout
    config = dask.config.collect_env(dict(line.split("=", 1) for line in printed.split("\0") if line))
    assert {name: dask.config.get(name, config=config) for name in WORKER_SETTINGS} == WORKER_SETTINGS


def test_a_workers_own_interface_is_not_contradicted(tmp_path):
    assert "--host" in worker_arguments(site_with(tmp_path, {}))
    assert "--host" not in worker_arguments(site_with(tmp_path, {"worker-extra-args": ["--interface lo"]}))


@pytest.mark.parametrize(
    ("named", "routes", "expected"),
    [
        ("10.0.0.7", {}, "10.0.0.7"),
        ("127.0.1.1", {"self": "127.0.0.1", "peer": "10.0.0.8"}, "10.0.0.8"),
        ("127.0.1.1", {"self": "127.0.0.1"}, "127.0.0.1"),
    ],
)
def test_a_name_that_means_loopback_gives_way_to_the_route_to_a_peer(monkeypatch, named, routes, expected):
    monkeypatch.setattr("socket.gethostbyname", lambda name: named)
    monkeypatch.setattr(network, "_route", routes.get)
    assert network.own_address(routes.keys) == expected
