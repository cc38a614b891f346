"""Tell the user how the work is going: on the terminal, in the log, and for `dgm status`."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields
from datetime import timedelta
from pathlib import Path
from typing import Any

from dgm.engine.files import list_folder, load_record, save_record
from dgm.engine.unit import Round, result_name
from dgm.errors import RunError, log

PROGRESS_FILE, LOG_FILE = "progress.json", "logs/dgm.log"
FAILURE = "FAILURE"  # marks a line of the log

QUIET_SECONDS = 2  # shorter work shows no bar
LINE_SECONDS = 30  # between lines of progress in the log


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@dataclass(frozen=True)
class Stretch:
    """A round's place in the whole fit.

    How many rounds will follow depends on the data. So each round takes a share of the way that is
    left, and the fraction done can only rise, within an attempt and from one attempt to the next.
    """

    name: str
    folder: str | None  # relative to the run
    stamp: str
    units: int
    resumed: int  # of its units, those that were done when it began
    earlier: int  # units done in other rounds
    started: float
    start: float = 0  # the fractions of the fit that are done at its beginning and its end
    end: float = 1
    origin: tuple[float, float] = (0, 0)  # the time and the fraction at which this attempt began to work

    @classmethod
    def stored(cls, state: dict[str, Any]) -> "Stretch | None":
        record = state.get("round") or {}
        known = {item.name: record[item.name] for item in fields(cls) if item.name in record}
        return cls(**known) if known else None

    def saved(self, run: Path) -> int:
        """Its units done, counted from the files, so that it is right whichever node wrote them."""
        names = set(list_folder(run / self.folder)) if self.folder else set()
        return sum(result_name(index, self.stamp) in names for index in range(self.units))

    def _along(self, done: int) -> float:
        return max(done - self.resumed, 0) / max(self.units - self.resumed, 1)

    def fraction(self, done: int) -> float:
        return self.start + (self.end - self.start) * self._along(done)

    def seconds_left(self, done: int) -> float | None:
        """The round's own pace says when it will end, and the attempt's pace how long the rest will take."""
        now, (began, first), along = time.time(), self.origin, self._along(done)
        spent = now - self.started
        if not began or self.end <= first:
            return None
        if along:
            own = spent / along - spent
        elif self.start > first:  # it has no pace yet, so take that of the earlier rounds
            expected = (self.started - began) * (self.end - self.start) / (self.start - first)
            own = max(expected - spent, spent)
        else:
            return None
        return own + (now + own - began) * (1 - self.end) / (self.end - first)

    def describe(self, done: int, *, active: bool = True) -> str:
        left = self.seconds_left(done) if active else None
        ahead = f", about {duration(left)} left" if left else ""
        units = f"{self.earlier + done:,} of {self.earlier + self.units:,} units done"
        return f"{min(int(100 * self.fraction(done)), 99)}% of the fit{ahead} ({units}, at {self.name})"


class Progress:
    """Without a folder this writes no file, and outside `shown` it draws nothing.

    A record that cannot be written is dropped: a full disk is reported by the commit that it stops.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.record: dict[str, Any] = {}
        self._round: tuple[Stretch, list[int]] | None = None  # the current one, and the units since done
        self.halted: str | None = None  # why the work must stop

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

    def wait(self, obstacle: str | None) -> None:
        """Have `dgm status` say what holds the work up, if anything, and what would help."""
        if (obstacle or None) != self.record.get("waiting"):
            if obstacle:
                self.alert(obstacle)
            self.update(waiting=obstacle or None)

    def halt(self, reason: str) -> None:
        """Write nothing more, and end the work when it next reports."""
        self.folder, self.halted = None, reason

    def check(self) -> None:
        if self.halted:
            raise RunError(self.halted)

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
        self.record, self._round = {"state": "running"}, None
        if before.get("state") == "finished" and before.get("round"):  # any more work is an extension
            before["round"] |= {"start": 0, "end": 0}
        self.update(round=before.get("round"), **details)

    def begin(self, round: Round, missing: int, share: float) -> None:
        """Of a round that is expected to be this `share` of the work that is left."""
        self.check()
        folder = round.folder.relative_to(self.folder).as_posix() if self.folder and round.folder else None
        now, resumed = time.time(), len(round.tasks) - missing
        before, done = self._place()
        start, units = (before.fraction(done), before.earlier + done) if before else (0, 0)
        end = start + (1 - start) * share
        if (
            before
            and (before.folder, before.stamp) == (folder, round.stamp)
            and folder
            and before.end > start
        ):
            end = before.end  # it is resumed
        origin = self._round[0].origin if self._round else (now, start)
        sizes = len(round.tasks), resumed, max(units - resumed, 0)
        stretch = Stretch(round.name, folder, round.stamp, *sizes, now, start, end, origin)
        self._round = stretch, []
        self.write(stretch.describe(resumed, active=False))
        self.update(round=asdict(stretch))

    def _place(self) -> tuple[Stretch | None, int]:
        """The current round, or else the last attempt's, and its units done."""
        if self._round:
            stretch, since = self._round
            return stretch, stretch.resumed + len(since)
        last = Stretch.stored(self.record)
        return last, last.saved(self.folder) if last and self.folder else 0

    def advance(self, index: int) -> None:
        self.check()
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
                stretch, done = self._place() if self._round else (None, 0)
                if stretch is None:
                    continue
                bar.set_description_str(text := stretch.describe(done), refresh=False)
                bar.update(stretch.fraction(done) - bar.n)
                if time.monotonic() - written > LINE_SECONDS:
                    (self.write if interactive else self.say)(text)
                    written = time.monotonic()
