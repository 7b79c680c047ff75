"""Writing a file whole or not at all."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from symlr.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Turn the system's refusal into an error that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def regular_file(path: PathLike) -> Path:
    """Return the file that `path` leads to. It need not exist yet, but its folder must."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
        raise InputError(f"Cannot write {path!r}: that is not the name of a file.")
    if os.path.isdir(path) or not os.path.basename(path):
        raise InputError(f"Cannot write {path}: it is a folder.")
    target = Path(os.path.realpath(path))
    with writing(path):
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {target.parent}.")
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise InputError(f"Cannot write {path}: it is not a regular file.")
    return target


@contextmanager
def _draft(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """Yield a new empty file, with the permissions of the one that it is to replace, and that one."""
    target = regular_file(path)
    draft = target.with_name(f".{secrets.token_hex(4)}.draft")  # short, as the target's name may be at the limit
    with writing(path):
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only.")
        draft.touch(exist_ok=False)
        try:
            if target.exists():
                _copy_permissions(target, draft)
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)


def _copy_permissions(source: Path, to: Path) -> None:
    old, new = source.stat(), to.stat()
    with suppress(OSError):  # only members may choose a group, and only an administrator an owner
        if old.st_gid != new.st_gid:
            os.chown(to, -1, old.st_gid)
        if old.st_uid != new.st_uid:
            os.chown(to, old.st_uid, -1)
    if old.st_mode != new.st_mode:
        shutil.copymode(source, to)


def require_writable(path: PathLike) -> None:
    """Refuse, before any long work, a path that cannot be written. Only trying it tells, so a draft is made."""
    with _draft(path):
        pass


def remove_file(path: PathLike) -> bool:
    """Remove what an earlier run wrote there, and tell whether there was anything."""
    target = regular_file(path)
    with writing(path), suppress(FileNotFoundError):
        target.unlink()
        return True
    return False


@contextmanager
def whole_file(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only if the block succeeds."""
    with _draft(path) as (draft, target):
        yield draft
        draft.replace(target)
