"""Which trial wrote which file of the script's folder. Scripts and their supervisors share it.

A trial holds each file that it writes by a hard link in a tree of its own, and repeats its renames
and deletions there. Before another trial overwrites a held file, the path gets a new inode. The
file's size and time at its close show afterwards that nothing else has changed it.
"""

import os
import stat
from os import close, link, replace, rmdir, symlink, unlink, utime  # before they are wrapped
from os import open as open_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

WRITES, HELD, DOUBTS = ".writes", ".held", ".doubts"
"""In the run's folder, and twice in a trial's."""
MIXED = "it holds what others wrote too"
UNSEEN = "DABO did not see it being written"
_ADDING = "+"
"""Marks an opener that needs the file to stay the same one: it appends, edits or locks."""
_LOCKS = 251
_CHUNK_BYTES = 2**20


def stamp(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}"


def status_of(path: str) -> "os.stat_result | None":
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def files_under(path: str) -> "Iterator[str]":
    """With links, which are not followed."""
    status = status_of(path)
    if status and stat.S_ISDIR(status.st_mode):
        for name in os.listdir(path):
            yield from files_under(f"{path}/{name}")
    elif status:
        yield path


def _remove(path: str) -> None:
    status = status_of(path)
    if status and stat.S_ISDIR(status.st_mode):
        for name in os.listdir(path):
            _remove(f"{path}/{name}")
        rmdir(path)
    elif status:
        unlink(path)


class OpenFile:
    """A file that is open for a `with` block. `open` itself is wrapped, and would be heard."""

    def __init__(self, path: str, flags: int = os.O_RDWR | os.O_CREAT) -> None:
        self.number = open_path(path, flags, 0o666)

    def __enter__(self) -> int:
        return self.number

    def __exit__(self, *_: object) -> None:
        close(self.number)


class Inode:
    """What is known of one: the turn that wrote it, its stamp when that closed it, its stamp when
    another closed it, whether the writer holds a link to it, and the turns that have it open."""

    def __init__(self, line: str = "") -> None:
        fields = (line or "\t\t\t").split("\t")
        self.writer, self.stamp, self.shared, self.linked, *self.openers = fields

    def __str__(self) -> str:
        return "\t".join([self.writer, self.stamp, self.shared, self.linked, *self.openers])

    @property
    def is_being_written(self) -> bool:
        return self.writer in self.openers

    @property
    def is_open(self) -> bool:
        return self.is_being_written or self.writer + _ADDING in self.openers


class Ledger:
    """As one turn sees it. A turn is one start of a trial's script, and is named TRIAL.NUMBER."""

    def __init__(self, folder: str, trial: str, turn: str) -> None:
        self.folder, self.turn, self.held = folder, turn, f"{trial}/{HELD}"
        self._trial, self._shared = trial, f"{os.path.dirname(trial)}/{WRITES}"
        self._doubted: set[str] = set()

    def name(self, *spellings: str) -> "str | None":
        """Relative to the script's folder, if one of these absolute paths lies in it."""
        if spellings[0].startswith(self._trial + "/"):
            return None
        top = self.folder.rstrip("/") + "/"
        return next((path[len(top) :] for path in spellings if path.startswith(top)), None)

    def locked(self, path: str) -> OpenFile:
        number = int.from_bytes(os.fsencode(path), "big") % _LOCKS
        lock = OpenFile(f"{self._shared}/locks/{number}")
        try:
            os.lockf(lock.number, os.F_LOCK, 0)
        except OSError:  # not every file system has locks
            pass
        return lock

    def inode(self, status: os.stat_result) -> Inode:
        try:
            with OpenFile(f"{self._shared}/inodes/{status.st_ino}", os.O_RDONLY) as file:
                return Inode(os.read(file, _CHUNK_BYTES).decode().partition("\n")[0])
        except (FileNotFoundError, ValueError):
            return Inode()

    def _store(self, status: os.stat_result, inode: Inode) -> None:
        with OpenFile(f"{self._shared}/inodes/{status.st_ino}") as file:
            os.write(file, f"{inode}\n".encode())

    def writer(self, status: os.stat_result) -> str:
        """The trial that wrote all of this file, or nothing."""
        inode = self.inode(status)
        return inode.writer.partition(".")[0] * (inode.is_open or inode.stamp == stamp(status))

    def wrote(self, status: os.stat_result) -> bool:
        return self.writer(status) == self.turn.partition(".")[0]

    def is_shared(self, status: os.stat_result) -> bool:
        """Whether it was last written by a trial that it does not belong to."""
        inode = self.inode(status)
        return inode.shared == stamp(status) or bool(inode.openers and not inode.is_open)

    def holds(self, name: str, status: os.stat_result) -> bool:
        """Whether the file at `name` is still as this trial left it."""
        held = status_of(f"{self.held}/{name}")
        return held is not None and stamp(held) == stamp(status) and self.wrote(status)

    def _rivals(self, inode: Inode) -> "list[str]":
        others = (each for each in inode.openers if each.rstrip(_ADDING) != self.turn)
        turns = f"{self._shared}/turns"
        return [each for each in others if os.path.exists(f"{turns}/{each.rstrip(_ADDING)}")]

    def make_way(self, path: str, name: str, *, overwrites: bool) -> bool:
        """Before a write. Returns whether all that the file then holds will be this trial's."""
        status = status_of(path)
        if status is None:
            return True
        inode = self.inode(status)
        rivals = self._rivals(inode)
        if not overwrites:
            return not rivals and self.holds(name, status)
        is_held = inode.linked and status.st_nlink == 2 and self.writer(status)
        is_pinned = any(each.endswith(_ADDING) for each in rivals)
        if is_held and not is_pinned and not self.wrote(status) and os.access(path, os.W_OK):
            empty = self._scratch()
            with OpenFile(empty) as file:
                os.fchmod(file, stat.S_IMODE(status.st_mode))
                if os.fstat(file).st_gid != status.st_gid:
                    os.fchown(file, -1, status.st_gid)
                self._store(os.fstat(file), Inode())
            replace(empty, path)
            return True
        return not rivals

    def opened(self, path: str, name: str, *, own: bool, adding: bool) -> str:
        """After `make_way` and the opening. Returns what to pass to `closed`."""
        status, opener = os.stat(path), self.turn + _ADDING * adding
        inode = self.inode(status)
        mine = [each for each in inode.openers if each.rstrip(_ADDING) == self.turn]
        inode.openers = [*self._rivals(inode), *mine, opener]
        if own:
            inode.writer, inode.linked = self.turn, "linked" * self._link(path, name, status)
        else:
            if inode.is_open or self.wrote(status):
                inode.writer = ""
            self.forget(name, MIXED)
        self._store(status, inode)
        return opener

    def closed(self, file: int, path: str, name: str, opener: str) -> None:
        status = os.fstat(file)
        inode = self.inode(status)
        if opener in inode.openers:
            inode.openers.remove(opener)
        if inode.writer == self.turn:
            inode.stamp = stamp(status)
        else:
            inode.shared = stamp(status)
        self._store(status, inode)
        if inode.writer == self.turn and not inode.linked:
            now = status_of(path)
            if now and os.path.samestat(now, status):
                self.copy(path, name)

    def pin(self, file: int, opener: str) -> str:
        """Keep an open file from being given a new inode."""
        status, pinned = os.fstat(file), self.turn + _ADDING
        inode = self.inode(status)
        if opener in inode.openers:
            inode.openers.remove(opener)
        inode.openers.append(pinned)
        self._store(status, inode)
        return pinned

    def claim(self, path: str, name: str) -> None:
        """A whole file that this trial has written."""
        status = os.stat(path)
        linked = self._link(path, name, status)
        self.register(status, linked=linked)
        if not linked:
            self.copy(path, name)

    def register(self, status: os.stat_result, *, linked: bool = False) -> None:
        self._store(status, Inode("\t".join([self.turn, stamp(status), "", "linked" * linked])))

    def retimed(self, before: os.stat_result, after: os.stat_result) -> None:
        """A new time leaves a file its writer's."""
        inode = self.inode(before)
        if inode.stamp == stamp(before):
            inode.stamp = stamp(after)
            self._store(after, inode)

    def _link(self, path: str, name: str, status: os.stat_result) -> bool:
        """Not across file systems, nor where the user has a link that a new inode would break."""
        held = status_of(f"{self.held}/{name}")
        if held and os.path.samestat(held, status):
            return True
        try:
            if status.st_nlink == 1:
                link(path, self._place(name))
                return True
        except OSError:
            pass
        self.forget(name, "it was still open, and could not be linked to the run's folder")
        return False

    def copy(self, source: str, name: str) -> None:
        """Hold a copy, which nothing else can reach."""
        copy = self._scratch()
        with OpenFile(source, os.O_RDONLY) as old, OpenFile(copy) as new:
            before = os.fstat(old)
            for chunk in iter(lambda: os.read(old, _CHUNK_BYTES), b""):
                while chunk:
                    chunk = chunk[os.write(new, chunk) :]
            os.fchmod(new, stat.S_IMODE(before.st_mode))
            is_whole = stamp(os.fstat(old)) == stamp(before)
        utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
        self.register(os.stat(copy))
        replace(copy, self._place(name))
        if not is_whole:
            self.forget(name, MIXED)

    def move(self, old: str, new: str) -> None:
        replace(f"{self.held}/{old}", self._place(new))

    def point(self, name: str, target: str) -> None:
        symlink(target, self._place(name))

    def forget(self, name: str, reason: str = "") -> None:
        """The reason is given if the trial ends with no file of this name."""
        _remove(f"{self.held}/{name}")
        line = f"{name}\0{reason}\0"
        if reason and line not in self._doubted:
            self._doubted.add(line)
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            with OpenFile(f"{self._trial}/{DOUBTS}", flags) as file:
                os.write(file, os.fsencode(line))

    def _place(self, name: str) -> str:
        """Cleared of what the trial held there, even a file where there is now a folder."""
        path = self.held
        for part in name.split("/"):
            if os.path.islink(path) or not os.path.isdir(path):
                _remove(path)
                os.makedirs(path, exist_ok=True)
            path = f"{path}/{part}"
        _remove(path)
        return path

    def _scratch(self) -> str:
        return f"{self._shared}/new-{os.urandom(8).hex()}"
