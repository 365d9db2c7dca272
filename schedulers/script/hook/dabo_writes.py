"""Tells the ledger what a script writes, renames and deletes, and changes none of it."""

import builtins
import fcntl
import io
import os
import stat

from dabo_ledger import MIXED, UNSEEN, Ledger, files_under, stamp, status_of
from dabo_patching import around

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR


class Writes:
    """A fault here never reaches the script. The file is then not its trial's."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._open: dict[int, tuple[str, str | None, str, int, int]] = {}
        """By descriptor: the path, the name, the opener, the process and the inode."""
        self._outside: dict[int, str] = {}
        """The stamps, by inode, of what it has written elsewhere and may yet move in."""
        self._saving: set[str] = set()

    def install(self) -> None:
        around(io, "open", self._open_file)
        builtins.open = io.open
        calls = {"open": self._open_path, "close": self._close, "utime": self._retime}
        calls.update(rename=self._rename, replace=self._rename, link=self._duplicate)
        calls.update(remove=self._delete, unlink=self._delete, symlink=self._point)
        for name, call in calls.items():
            around(os, name, call)
        for name in ("flock", "lockf"):
            around(fcntl, name, self._lock)

    def _locate(self, given: "Any", follow: bool = True) -> "tuple[str, str | None]":
        """The real path, and its name in the folder. Neither for a descriptor or a buffer."""
        try:
            given = os.fsdecode(given).rstrip("/")
            parent, last = (given, "") if follow else os.path.split(given)
            path = os.path.normpath(os.path.join(os.path.realpath(parent), last))
            if path not in self._saving:
                return path, self._ledger.name(path, os.path.abspath(given))
        except (TypeError, ValueError, OSError):
            pass
        return "", None

    def _safely(self, act: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        try:
            return act(*args, **kwargs)
        except OSError:
            return None

    def _write(self, path: str, name: str, overwrites: bool, act: "Any", then: "Any") -> "Any":
        """`act` opens or saves the file. `then` gets its result, and whether it is the trial's."""
        lock = self._safely(self._ledger.locked, path)
        if lock is None:
            return act()
        with lock:
            own = self._safely(self._ledger.make_way, path, name, overwrites=overwrites)
            self._saving.add(path)
            try:
                result = act()
            finally:
                self._saving.discard(path)
            try:
                then(result, bool(own))
            except OSError as error:
                self._safely(self._ledger.forget, name, f"it could not be held ({error.strerror})")
        return result

    def _open_path(
        self, original: "Any", path: "Any", flags: int, *args: "Any", **kwargs: "Any"
    ) -> "Any":
        def act() -> int:
            file = original(path, flags, *args, **kwargs)
            self._open.pop(file, None)
            return file

        if not flags & _WRITING or kwargs.get("dir_fd") is not None:
            return act()
        real, name = self._locate(path)
        status = self._safely(status_of, real)
        refused = status and (flags & os.O_EXCL or (flags & os.O_NOFOLLOW and os.path.islink(path)))
        if not real or refused or (status and not stat.S_ISREG(status.st_mode)):
            return act()
        overwrites = bool(flags & os.O_TRUNC)

        def then(file: int, own: bool) -> None:
            adding = bool(flags & os.O_APPEND) or not overwrites
            opener = name and self._ledger.opened(real, name, own=own, adding=adding)
            self._open[file] = real, name, opener or "", os.getpid(), os.fstat(file).st_ino

        if name:
            return self._write(real, name, overwrites, act, then)
        file = act()
        if overwrites or status is None:
            then(file, True)
        return file

    def _open_file(
        self, original: "Any", file: "Any", mode: str = "r", *args: "Any", **kwargs: "Any"
    ) -> "Any":
        if not isinstance(mode, str) or not mode.strip("rbtU"):
            return original(file, mode, *args, **kwargs)
        if len(args) < 6 and kwargs.get("opener") is None:
            kwargs["opener"] = lambda path, flags: os.open(path, flags, 0o666)
        stream = original(file, mode, *args, **kwargs)
        raw = getattr(stream, "buffer", stream)
        raw = getattr(raw, "raw", raw)
        number = raw.fileno()
        if number in self._open and raw.closefd:
            is_buffered = raw is not stream
            # Closing calls it last, with everything written. Unlike a `close`, it needs no
            # reference to the file, which would keep that from being closed when it is dropped.
            raw.flush = lambda: self._closing(number, is_last=is_buffered)
        return stream

    def _close(self, original: "Any", fd: int) -> None:
        self._closing(fd, is_last=True)
        original(fd)

    def _tracked(self, file: int) -> "tuple[str, str | None, str]":
        """Descriptors are inherited, and their numbers are used again."""
        path, name, opener, process, inode = self._open.get(file, ("", None, "", 0, 0))
        status = process == os.getpid() and self._safely(os.fstat, file)
        return (path, name, opener) if status and status.st_ino == inode else ("", None, "")

    def _closing(self, file: int, *, is_last: bool) -> None:
        try:
            path, name, opener = self._tracked(file)
            if is_last:
                self._open.pop(file, None)
            if name:
                with self._ledger.locked(path):
                    self._ledger.closed(file, path, name, opener)
            elif path:
                self._note_outside(os.fstat(file))
        except Exception:  # at Python's exit, even `os` may be gone
            pass

    def _note_outside(self, status: os.stat_result) -> None:
        self._outside[status.st_ino] = stamp(status)

    def _lock(self, original: "Any", fd: "Any", *args: "Any") -> "Any":
        self._safely(self._rejoin, fd.fileno() if hasattr(fd, "fileno") else fd)
        return original(fd, *args)

    def _rejoin(self, file: int) -> None:
        """A lock is of use only on the inode that the other trials lock."""
        path, name, opener = self._tracked(file)
        if not name:
            return
        with self._ledger.locked(path):
            status = os.stat(path)
            if not os.path.samestat(status, os.fstat(file)):
                flags = fcntl.fcntl(file, fcntl.F_GETFL) & (_WRITING | os.O_APPEND)
                shared = os.open.__wrapped__(path, flags)  # type: ignore[attr-defined]
                os.dup2(shared, file, os.get_inheritable(file))
                os.close(shared)
                opener = self._ledger.opened(path, name, own=False, adding=True)
            opener = self._ledger.pin(file, opener)
        self._open[file] = path, name, opener, os.getpid(), status.st_ino

    def _retime(self, original: "Any", path: "Any", *args: "Any", **kwargs: "Any") -> None:
        real, name = self._locate(path)
        held = f"{self._ledger.held}/{name}"
        before, copy = self._safely(status_of, real), self._safely(status_of, held)
        is_copied = before and copy and self._safely(self._ledger.holds, name, before)
        original(path, *args, **kwargs)
        after = self._safely(status_of, real)
        if not (before and after):
            return
        if self._outside.get(before.st_ino) == stamp(before):
            self._note_outside(after)
        self._safely(self._ledger.retimed, before, after)
        if is_copied and not os.path.samestat(copy, before):
            self._safely(original, held, ns=(after.st_atime_ns, after.st_mtime_ns))
            self._safely(lambda: self._ledger.retimed(copy, os.stat(held)))

    def _delete(self, original: "Any", path: "Any", *args: "Any", **kwargs: "Any") -> None:
        name = self._locate(path, follow=False)[1] if kwargs.get("dir_fd") is None else None
        original(path, *args, **kwargs)
        if name:
            self._safely(self._ledger.forget, name)

    def _rename(self, original: "Any", src: "Any", dst: "Any", **kwargs: "Any") -> None:
        old, (path, new) = self._locate(src, False)[1], self._locate(dst, False)
        if any(each is not None for each in kwargs.values()) or old == new:
            return original(src, dst, **kwargs)
        with self._safely(self._ledger.locked, path) or io.BytesIO():
            original(src, dst, **kwargs)
            self._safely(self._moved, old, new, path)
        return None

    def _moved(self, old: "str | None", new: "str | None", path: str) -> None:
        ledger = self._ledger
        if not new:
            ledger.forget(old or "")
        elif old and os.path.lexists(f"{ledger.held}/{old}"):
            ledger.move(old, new)
        else:
            ledger.forget(new, UNSEEN * os.path.lexists(f"{ledger.held}/{new}"))
            for file in files_under(path) if self._outside and not old else ():
                status = os.lstat(file)
                if self._outside.pop(status.st_ino, None) == stamp(status):
                    ledger.claim(file, new + file[len(path) :])
        for file, (_, name, *rest) in list(self._open.items()):
            if old and name == old:
                self._open[file] = (path, new, *rest)  # type: ignore[assignment]

    def _duplicate(self, original: "Any", src: "Any", dst: "Any", **kwargs: "Any") -> "Any":
        """A copy of what the trial has saved is its own, even if another trial has saved since."""
        (source, old), new = self._locate(src), self._locate(dst)[1]
        held = f"{self._ledger.held}/{old}"
        before = old and new and self._safely(status_of, source)
        was_held = before and self._safely(self._ledger.holds, old, before)
        result = original(src, dst, **kwargs)
        if before and os.path.isfile(held):
            after, own = self._safely(status_of, source), os.stat(held)
            is_same = was_held and after and self._safely(self._ledger.holds, old, after)
            if not self._ledger.wrote(own):
                self._safely(self._ledger.forget, new, MIXED)
            elif not is_same or not os.path.lexists(f"{self._ledger.held}/{new}"):
                self._safely(self._ledger.copy, held, new)
        elif before and self._safely(self._ledger.writer, before):
            self._safely(self._ledger.forget, new, "it is a copy of another trial's")
        return result

    def _point(
        self, original: "Any", src: "Any", dst: "Any", *args: "Any", **kwargs: "Any"
    ) -> "Any":
        original(src, dst, *args, **kwargs)
        name, target = self._locate(dst, follow=False)[1], self._locate(dst)[1]
        if name and target and kwargs.get("dir_fd") is None:
            relative = os.path.relpath(target, os.path.dirname(name) or ".")
            self._safely(self._ledger.point, name, relative)

    def patch_shutil(self, shutil: "Any") -> None:
        around(shutil, "copyfile", self._duplicate)
        around(shutil, "rmtree", self._delete)

    def save(self, given: "Any", act: "Any") -> "Any":
        path, name = self._locate(given)
        if name and not os.path.isdir(path):

            def then(_: object, own: bool) -> None:
                self._ledger.claim(path, name) if own else self._ledger.forget(name, MIXED)

            return self._write(path, name, True, act, then)
        result = act()
        if os.path.isfile(path):
            self._note_outside(os.stat(path))
        return result

    def open_natively(
        self, given: "Any", overwrites: bool, act: "Any", then: "Any" = None
    ) -> "Any":
        """For a library that keeps its file open. `then` gets a descriptor, which is to be closed
        after the library's own. Without it, the file counts as open until the script ends."""
        path, name = self._locate(given)

        def opened(_: object, own: bool) -> None:
            opener = self._ledger.opened(path, name, own=own, adding=not overwrites)
            if then:
                file = os.open(path, os.O_RDONLY)
                self._open[file] = path, name, opener, os.getpid(), os.fstat(file).st_ino
                then(file)

        return self._write(path, name, overwrites, act, opened) if name else act()
