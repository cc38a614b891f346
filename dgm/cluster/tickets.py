"""How jobs that share only a file system divide a round: each unit has a ticket, an empty file.

A ticket is named `7` while it is free, `7.ID` while job ID has it, and `7.done` at the end. Of those
who rename a file at once only one succeeds, on a network file system too, so no lock is needed.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from dgm.engine.files import list_folder, load_arrays
from dgm.engine.unit import Round, result_name

FREE, DONE = "", "done"


@dataclass(frozen=True)
class Tickets:
    folder: Path  # its name says which round they are for
    units: Path  # the run's folder of rounds

    @classmethod
    def of(cls, board: Path, units: Path, round: Round) -> "Tickets":
        where = Path(round.folder or units).relative_to(units).as_posix()
        return cls(board / f"{quote(where, safe='')}@{quote(round.stamp, safe='')}", units)

    @classmethod
    def posted(cls, board: Path, units: Path) -> list["Tickets"]:
        return [cls(board / name, units) for name in list_folder(board)]

    def _path(self, index: int, holder: str) -> Path:
        return self.folder / (f"{index}.{holder}" if holder else str(index))

    def holders(self) -> dict[int, str]:
        names = (name.partition(".") for name in list_folder(self.folder))
        return {int(index): holder for index, _, holder in names if index.isdigit()}

    def issue(self, indices: Iterable[int]) -> None:
        """Those that an earlier driver issued stay with their holders."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for index in sorted(set(indices) - set(self.holders())):
            self._path(index, FREE).open("wb").close()

    def move(self, index: int, old: str, new: str) -> bool:
        # NFS can report that a rename failed when only its first answer was lost.
        with suppress(OSError):
            self._path(index, old).rename(self._path(index, new))
            return True
        return self._path(index, new).exists()

    def free(self, is_gone: Callable[[str], bool]) -> None:
        for index, holder in self.holders().items():
            if holder not in (FREE, DONE) and is_gone(holder):
                self.move(index, holder, FREE)

    def take(self, holder: str) -> int | None:
        """The first free unit, which is then the holder's. A holder's threads must take turns."""
        free = sorted(index for index, owner in self.holders().items() if owner == FREE)
        return next((index for index in free if self.move(index, FREE, holder)), None)

    def is_committed(self, index: int) -> bool:
        where, stamp = map(unquote, self.folder.name.split("@"))
        return load_arrays(self.units / where / result_name(index, stamp)) is not None
