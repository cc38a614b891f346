"""A cluster's configuration file, and the job scripts that follow from it."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dask.config
import yaml
from dask.utils import parse_bytes, parse_timedelta

from dgm.engine.dask_settings import WORKER_SETTINGS, as_variables
from dgm.errors import InputError, listing
from dgm.options import COUNT, choice, convert

MODES = ("dask", "array")
LARGEST_FILE = 100_000

_LISTS = ("job_script_prologue", "job_extra_directives", "job_directives_skip", "worker_extra_args")
_TEXTS = (
    "memory",
    "job_mem",
    "walltime",
    "queue",
    "account",
    "interface",
    "local_directory",
    "shebang",
    "python",
    "death_timeout",
)
_COUNTS = ("cores", "job_cpu", "n_workers")
_RENAMED = {
    "project": "account",
    "extra": "worker_extra_args",
    "env_extra": "job_script_prologue",
    "job_extra": "job_extra_directives",
    "header_skip": "job_directives_skip",
}
# dask-jobqueue's settings that dgm decides: names, logs and keys belong to the run, and a job is one process.
_DECIDED = (
    "name",
    "job_name",
    "processes",
    "nanny",
    "log_directory",
    "shared_temp_directory",
    "worker_command",
    "protocol",
    "security",
    "silence_logs",
)
_LISTENING = ("host", "interface", "port", "dashboard_address", "contact_address")
_OWN = ("mode", "workers", "driver_walltime", "driver_memory", "driver_cores")


def _section(value: Any, title: str, known: Sequence[str] = ()) -> dict[str, Any]:
    """The settings that have values, with underscores in their names. They must be among any `known`."""
    if not isinstance(value or {}, dict):
        raise InputError(f"`{title}` must hold settings, one `name: value` to an indented line.")
    section = {str(name).lower().replace("-", "_"): item for name, item in (value or {}).items()}
    section = {
        _RENAMED.get(name, name): item for name, item in section.items() if item not in (None, "", [], {})
    }
    if unknown := [name.replace("_", "-") for name in section if known and name not in known]:
        names = ", ".join(name.replace("_", "-") for name in known)
        raise InputError(f"`{title}` has no setting {listing(unknown)}. It takes {names}.")
    return section


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"`{name.replace('_', '-')}` must be text. Put it in quotes.")
    return value


def _address(name: str, text: str) -> tuple[str | None, int]:
    """The host, if one is named, and the port of an address such as 8787, :8787 or tcp://node:8786."""
    try:
        parts = urlsplit(text if "://" in text else f"//:{text}" if text.isdigit() else f"//{text}")
        return parts.hostname, parts.port or 0
    except ValueError as error:
        raise InputError(f"`{name}` is not an address: {error}.") from None


def _listening(options: Any, interface: str | None) -> dict[str, Any]:
    """The addresses among `scheduler-options`. The rest concern a scheduler that outlives its work."""
    given = _section(options, "scheduler-options")
    given = {name: _text(name, given[name]) for name in _LISTENING if name in given}
    host, port = _address("host", given.get("host", ""))
    page_host, page_port = _address("dashboard_address", given.get("dashboard_address", ""))
    return {
        "host": None if host in ("0.0.0.0", "::") else host,
        "interface": given.get("interface", interface),
        "port": _address("port", given.get("port", ""))[1] or port,
        # Dask would take a port alone to mean every interface, and the dashboard has no login.
        "dashboard": f"{page_host or '127.0.0.1'}:{page_port}",
        "contact": _address("contact_address", given.get("contact_address", "")),
    }


def _node_path(path: str) -> str:
    """Quoted for the shell, which is left to fill in only a leading ~ and variables such as $TMPDIR."""
    parts = re.split(r"(\$\w+|\$\{\w+(?::-[\w/.-]*)?\})", re.sub(r"^~(?=/|$)", "${HOME}", path))
    return "".join(f'"{part}"' if i % 2 else shlex.quote(part) for i, part in enumerate(parts) if part)


class _Loader(yaml.SafeLoader):
    """Reads numbers as text, since YAML takes a walltime of 12:00:00 for a number in base 60."""


for _tag in ("int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", yaml.SafeLoader.construct_yaml_str)


@dataclass(frozen=True)
class Site:
    mode: str
    workers: int  # worker jobs, or tasks of an array
    job: dict[str, Any]  # for dask-jobqueue's SLURMJob
    driver: dict[str, Any]  # what the driver job has otherwise
    listen: dict[str, Any]  # the scheduler's addresses
    fallback: bool  # nobody chose the mode, so arrays may stand in for workers that cannot connect

    @classmethod
    def read(cls, path: str | os.PathLike[str], mode: str | None, workers: int | None) -> "Site":
        """From a dask-jobqueue YAML file. `mode` and `workers` override its `dgm` section."""
        mode = mode and convert("mode", choice(*MODES), mode)
        workers = None if workers is None else convert("workers", COUNT, workers)
        try:
            with Path(path).expanduser().open("rb") as file:
                if len(text := file.read(LARGEST_FILE + 1)) > LARGEST_FILE:
                    raise InputError(f"it is over {LARGEST_FILE:,} bytes long.")
            site = cls._parse(yaml.load(text, _Loader), mode, workers)
            site.script(["true"], driver=True)  # dask-jobqueue checks the rest
            site.script(["true"])
        except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
            raise InputError(f"Cannot use {path} as a cluster's configuration: {error}") from None
        return site

    @classmethod
    def _parse(cls, document: Any, mode: str | None, workers: int | None) -> "Site":
        try:
            slurm = document["jobqueue"]["slurm"]
        except (KeyError, TypeError):
            raise InputError("it needs a `jobqueue:` section with `slurm:` inside.") from None
        given = _section(slurm, "slurm", (*_COUNTS, *_TEXTS, *_LISTS, "scheduler_options", *_DECIDED))
        own = {name: _text(name, value) for name, value in _section(document.get("dgm"), "dgm", _OWN).items()}
        if not {"cores", "memory"} <= set(given):
            raise InputError("it must give each job's `cores` and `memory`.")
        job: dict[str, Any] = {
            name: _text(name, given[name]) for name in (*_TEXTS, *_COUNTS) if name in given
        }
        job |= {name: convert(name, COUNT, job[name]) for name in _COUNTS if name in job}
        for name in _LISTS:
            items = given.get(name, [])
            job[name] = [_text(name, item) for item in (items if isinstance(items, list) else [items])]
        if job["memory"].isdigit() and int(job["memory"]) < 1e6:
            raise InputError("`memory` needs a unit, as in 16GB.")
        try:
            job["death_timeout"] = round(parse_timedelta(job.get("death_timeout", "60")))
        except (KeyError, ValueError, IndexError):
            raise InputError("`death-timeout` must be a number of seconds.") from None
        if "local_directory" in job:
            job["local_directory"] = _node_path(job["local_directory"])
        usual_workers = job.pop("n_workers", 4)
        workers = workers or convert("workers", COUNT, own.get("workers", usual_workers))
        mode = mode or ("mode" in own and convert("mode", choice(*MODES), own["mode"])) or None
        driver: dict[str, Any] = {
            name: own[f"driver_{name}"] for name in ("walltime", "memory") if f"driver_{name}" in own
        }
        if "memory" in driver:
            driver["job_mem"] = None
        if driver or "driver_cores" in own or (mode, workers) != ("array", 1):
            cores = convert("driver_cores", COUNT, own.get("driver_cores", 1))
            driver |= {"cores": cores, "job_cpu": cores}
        listen = _listening(given.get("scheduler_options"), job.get("interface"))
        return cls(mode or "dask", workers, job, driver, listen, fallback=mode is None)

    @property
    def solo(self) -> bool:
        """Whether one job does everything, on its own threads."""
        return not self.driver

    @property
    def driver_has_room(self) -> bool:
        """Whether the driver has the memory that units were planned for."""
        return "memory" not in self.driver

    def with_full_driver(self) -> "Site":
        """For a queue that takes no small jobs."""
        if self.solo:
            return self
        cores = self.job.get("job_cpu", self.cores)
        return replace(self, driver=self.driver | {"cores": cores, "job_cpu": cores})

    def with_directive(self, directive: str) -> "Site":
        return replace(
            self, job=self.job | {"job_extra_directives": [*self.job["job_extra_directives"], directive]}
        )

    def tiny(self) -> "Site":
        """The same queue and network, with one brief job at a time for the driver to wait for."""
        brief = {"walltime": "00:10:00", "memory": str(min(self.memory, 10**9)), "job_mem": None}
        job = self.job | brief | {"death_timeout": min(self.job["death_timeout"], 20)}
        return replace(self, workers=1, job=job, driver=brief | {"cores": 1, "job_cpu": 1}, fallback=False)

    @property
    def cores(self) -> int:
        return self.job["cores"]

    @property
    def memory(self) -> int:
        return parse_bytes(self.job["memory"])

    def _slurm_job(self, **changes: Any) -> Any:
        from dask_jobqueue.slurm import SLURMJob

        # The name and the log's path go to sbatch as arguments, where they need no quoting.
        skipped = [*self.job["job_directives_skip"], "#SBATCH -J", "#SBATCH -e", "#SBATCH -o"]
        fixed = {"processes": 1, "nanny": False, "job_directives_skip": skipped}
        # SLURMJob fills what is not set from Dask's configuration, where the user may describe other jobs.
        shipped = dask.config.merge(*dask.config.defaults)["jobqueue"]["slurm"]
        with dask.config.set({"jobqueue.slurm": shipped}):
            return SLURMJob(**self.job | fixed | changes)

    @property
    def _prologue(self) -> list[str]:
        return [*self.job["job_script_prologue"], "export OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1"]

    @property
    def _python(self) -> str:
        # A `python` that is no file is shell text. -P keeps the user's files from shadowing modules.
        python = self.job.get("python", sys.executable)
        return f"{shlex.quote(python) if Path(python).is_file() else python} -P"

    def script(self, arguments: Sequence[str], *, driver: bool = False) -> str:
        """A job that runs `python -m dgm.cluster`."""
        job = self._slurm_job(**self.driver if driver else {})
        command = f"exec {self._python} -m dgm.cluster {shlex.join(arguments)}"
        return "\n".join([job.shebang, job.job_header, "", *self._prologue, command, ""])

    def worker_script(self, scheduler: str, keys: Path) -> str:
        """dask-jobqueue's worker job, with TLS, and with its HTTP server on loopback."""
        key, certificate = str(keys / "key.pem"), str(keys / "certificate.pem")
        extra = ["--protocol", "tls", "--tls-key", key, "--tls-cert", certificate]
        extra += ["--tls-ca-file", certificate]
        # A worker near its memory limit would pause for ever. Slurm enforces the limit instead.
        extra += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--memory-limit", "0"]
        host, port = self.listen["contact"]
        if host:
            scheduler = f"tls://{host}:{port or scheduler.rpartition(':')[2]}"
        variables = as_variables(WORKER_SETTINGS).items()
        prologue = [*self._prologue, *(f"export {name}={shlex.quote(value)}" for name, value in variables)]
        address = []
        chosen = re.search(r"--(interface|host|listen-address)\b", " ".join(self.job["worker_extra_args"]))
        if not chosen and "interface" not in self.job:
            driver = shlex.quote(urlsplit(scheduler).hostname or "")
            prologue.append(f"address=$({self._python} -m dgm.cluster.network {driver}) || exit")
            address = ["--host", '"$address"']
        job = self._slurm_job(
            scheduler=shlex.quote(scheduler),
            name='"$SLURM_JOB_ID"',
            python=f"exec {self._python}",
            job_script_prologue=prologue,
            worker_command="distributed.cli.dask_worker",
            worker_extra_args=[*address, shlex.join(extra), *self.job["worker_extra_args"]],
        )
        return str(job.job_script())
