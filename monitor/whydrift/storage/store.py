"""One monitor's folder: its latest two checkpoints, for its owner's eyes and one process only."""

import fcntl
import logging
import os
import time
from pathlib import Path

from whydrift.errors import UsageError
from whydrift.storage.checkpoint import Checkpoint, Damaged, decode, encode

log = logging.getLogger(__name__)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._latest = folder / "checkpoint"
        self._previous = folder / "checkpoint.previous"
        try:
            folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            folder.mkdir(0o700, exist_ok=True)
            self._lock = _private(str(folder / "lock"), os.O_CREAT | os.O_RDWR)
        except OSError as error:
            raise UsageError(f"can't use {folder}: {error.strerror}; mend state_dir") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise UsageError(
                f"another whydrift is using {folder}; stop it, or give this one its own state_dir"
            ) from None

    def load(self) -> Checkpoint | None:
        """The latest sound checkpoint, or None if there never was one."""
        present = [path for path in (self._latest, self._previous) if path.exists()]
        for path in present:
            try:
                checkpoint = decode(path.read_bytes())
                if path != present[0]:
                    self._set_aside()
                return checkpoint
            except Damaged:
                continue
            except OSError as error:
                raise UsageError(f"can't read {path}: {error.strerror}") from None
        if present:
            raise UsageError(
                f"every checkpoint in {self.folder} is damaged; "
                "restore the folder, or move it away to learn anew"
            )
        return None

    def _set_aside(self) -> None:
        """Left in place, the next save would push the damaged file over the sound one."""
        aside = self._latest.rename(self.folder / f"checkpoint.damaged-{time.time_ns()}")
        log.error(
            "the latest checkpoint is damaged, and is kept as %s; resuming from the previous one",
            aside,
            extra={"monitor": self.folder.name},
        )

    def save(self, checkpoint: Checkpoint) -> None:
        """However it fails or is interrupted, `load` finds this checkpoint or the one before."""
        draft = self.folder / "checkpoint.new"
        try:
            with open(draft, "wb", opener=_private) as file:
                file.write(encode(checkpoint))
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            draft.unlink(missing_ok=True)
            raise
        if self._latest.exists():
            self._latest.replace(self._previous)
        draft.replace(self._latest)
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def close(self) -> None:
        os.close(self._lock)
