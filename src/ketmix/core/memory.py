"""How much more memory this process may take."""

from collections.abc import Iterator
from pathlib import Path

import psutil

PROCESS = Path("/proc/self")
CGROUP_FILES = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}
"""For each version: the limit, the use, and the prefix of statistics that include descendants."""


def free_memory() -> tuple[int, str]:
    """The bytes that are left under the tightest limit, and words to follow "is free" with."""
    found = [(psutil.virtual_memory().available, "")]
    found += [(free, " under this container's or job's limit") for free in _free_in_cgroups()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            free = limit - process.memory_info().vms
            found.append((free, " under this process's limit (ulimit -v)"))
    free, where = min(found)
    return max(free, 0), where


def _free_in_cgroups() -> Iterator[int]:
    for kind, folder in _cgroups():
        limit_file, use_file, prefix = CGROUP_FILES[kind]
        try:
            limit, use = (int((folder / name).read_text()) for name in (limit_file, use_file))
        except OSError, ValueError:  # No controller at this level, or a limit of "max".
            continue
        stats = {name: int(size) for name, size in map(str.split, _lines(folder / "memory.stat"))}
        # Version 1 also tells of ancestors that a container cannot see.
        limit = min(limit, stats.get("hierarchical_memory_limit", limit))
        cache = sum(stats.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
        yield limit - use + cache


def _cgroups() -> Iterator[tuple[str, Path]]:
    """The version and folder of this process's memory cgroups and of their visible ancestors."""
    own = {}
    for line in _lines(PROCESS / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _lines(PROCESS / "mountinfo"):
        mount, _, system = line.partition(" - ")
        kind = system.partition(" ")[0]
        if kind in own:
            # A container may have only its own branch mounted, which is then the root.
            root, point = mount.split()[3:5]
            for group in own[kind], *own[kind].parents:
                if group.is_relative_to(root):
                    yield kind, Path(point, group.relative_to(root))


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:
        return []
