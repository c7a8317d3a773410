"""A folder of finished tasks, each stored under a hash of its inputs and of the code."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ketmix.core.results import Summary
from ketmix.io.files import PathLike
from ketmix.io.ledger import file_hash
from ketmix.io.storage import digest, load, save
from ketmix.io.writing import write_text
from ketmix.jobs.code import CODE
from ketmix.jobs.tasks import Task


@dataclass(frozen=True)
class Point:
    """How a task ended: with `figures`, as in the command line's JSON, or with an `error`."""

    key: str = ""
    figures: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    error: str = ""
    quotable: bool = True


def describe(error: BaseException) -> str:
    plain = isinstance(error, ValueError | OSError | ImportError)
    return str(error) if plain else f"{type(error).__name__}: {error}"


class Store:
    """KEY.npz holds a point's result. KEY.json, written after it, says that the point is done.

    The JSON has a checksum of both, so a point that is cut short or changed in either runs again.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder, "points")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._digests: dict[int, tuple[Any, str]] = {}

    def key(self, task: Task) -> str:
        """The hash of a loaded task, and of the code that runs it."""
        parts = [CODE, type(task).__name__]
        for name, value in task.options().items():
            if id(value) not in self._digests:
                self._digests[id(value)] = value, digest(value)
            parts += name, self._digests[id(value)][1]
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:32]

    def finished(self, key: str) -> Point | None:
        try:
            stored = json.loads((self.folder / f"{key}.json").read_text("utf-8"))
            checksum = stored.pop("checksum")
            point = Point(**stored)
            return point if point.key == key and checksum == self._checksum(point) else None
        except OSError, ValueError, TypeError, KeyError, AttributeError:
            return None

    def _checksum(self, point: Point) -> str:
        text = json.dumps(asdict(point)) + file_hash(self.folder / f"{point.key}.npz")
        return hashlib.sha256(text.encode()).hexdigest()

    def put(self, point: Point, result: Any = None, summary: Summary | None = None) -> Point:
        """Store a point. If that fails, so has the point."""
        point, checksum = Point(**json.loads(json.dumps(asdict(point)))), None
        try:
            if not point.error:
                save(result, self.folder / f"{point.key}.npz", summary)
                checksum = self._checksum(point)
            text = json.dumps(asdict(point) | {"checksum": checksum})
            write_text(self.folder / f"{point.key}.json", text)
        except OSError as error:
            return Point(
                point.key, error=point.error or f"the result could not be written: {error}"
            )
        return point

    def result(self, point: Point) -> Any:
        return load(self.folder / f"{point.key}.npz")
