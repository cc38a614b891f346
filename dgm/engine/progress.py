"""Tell the user how the work is going: on the terminal, in the log, and for `dgm status`."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from dgm.engine.files import load_record, save_record
from dgm.engine.unit import Round
from dgm.errors import log

PROGRESS_FILE, LOG_FILE = "progress.json", "logs/dgm.log"
FAILURE = "FAILURE"  # marks a line of the log

QUIET_SECONDS = 2  # shorter work shows no bar
LINE_SECONDS = 30  # between lines of progress in the log


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def describe(current: dict[str, Any], done: int) -> str:
    """A round's units done and, from its pace in this attempt, its time left."""
    text = f"{current['name']}: {done:,} of {current['units']:,} units done"
    if current["resumed"] < done < current["units"]:
        pace = (time.time() - current["started"]) / (done - current["resumed"])
        text += f", about {duration(pace * (current['units'] - done))} left"
    return text


class Progress:
    """Without a folder this writes no file, and outside `shown` it draws nothing.

    A record that cannot be written is dropped: a full disk is reported by the commit that it stops.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.record: dict[str, Any] = {}
        self._round: tuple[dict[str, Any], list[int]] | None = None  # its record, and the units since done
        self._units = 0  # in all rounds so far

    def say(self, message: str) -> None:
        log.info(message)
        self.write(message)

    def alert(self, message: str) -> None:
        """Say what a Python user, who sees no ordinary messages, needs too."""
        log.warning(message)
        self.write(message)

    def fail(self, message: str) -> None:
        """Log a failure, which `dgm status` then lists."""
        self.write(f"{FAILURE} {message}")

    def write(self, message: str) -> None:
        if self.folder:
            path, text = self.folder / LOG_FILE, message.rstrip().replace("\n", "\n    ")
            with suppress(OSError):
                path.parent.mkdir(exist_ok=True)
                with path.open("a", encoding="utf-8", errors="replace") as file:
                    file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n")

    def update(self, **changes: Any) -> None:
        self.record |= changes
        if self.folder:
            with suppress(OSError):
                save_record(self.folder / PROGRESS_FILE, self.record, durable=False)

    def claim(self, **details: Any) -> None:
        """Start this attempt's record. The last attempt's round stands until another begins."""
        before = (self.folder and load_record(self.folder / PROGRESS_FILE)) or {}
        self.record = {"state": "running"}
        self.update(round=before.get("round"), **details)

    def begin(self, round: Round, missing: int) -> None:
        current = {
            "name": round.name,
            "folder": self.folder and round.folder and str(round.folder.relative_to(self.folder)),
            "stamp": round.stamp,
            "units": len(round.tasks),
            "resumed": len(round.tasks) - missing,
            "earlier": self._units,
            "started": time.time(),
        }
        self._units += len(round.tasks)
        self._round = current, []
        self.record["round"] = current
        if missing:
            self.write(describe(current, len(round.tasks) - missing))
            self.update()

    def advance(self, index: int) -> None:
        if self._round:
            self._round[1].append(index)

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Draw a bar on a terminal or in a notebook, and write a line now and then elsewhere."""
        finished = threading.Event()
        thread = threading.Thread(target=self._show, args=[finished], name="dgm-progress", daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()

    def _show(self, finished: threading.Event) -> None:
        if finished.wait(QUIET_SECONDS):
            return
        from tqdm import tqdm

        interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        layout, written = "{desc} |{bar}| {elapsed}", time.monotonic()
        with tqdm(
            total=1, bar_format=layout, leave=False, disable=not interactive, delay=0.1, miniters=0
        ) as bar:
            while not finished.wait(0.25):
                if self._round is None:
                    continue
                current, since = self._round
                done = current["resumed"] + len(since)
                bar.set_description_str(text := describe(current, done), refresh=False)
                bar.update(done / max(current["units"], 1) - bar.n)
                if time.monotonic() - written > LINE_SECONDS:
                    (self.write if interactive else self.say)(text)
                    written = time.monotonic()
