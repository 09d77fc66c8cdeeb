"""Framework versions, which match and sort without their local and post parts."""

from collections.abc import Iterable
from functools import lru_cache

from packaging.version import InvalidVersion, Version

from dtypematrix.errors import BadName
from dtypematrix.names.spelling import clean


def _parse(text: str) -> Version:
    try:
        # Vendors put all sorts of things after the plus sign.
        return Version(clean(text).partition("+")[0])
    except InvalidVersion:
        raise BadName(f"{text.strip()!r} is not a version. Write one like 2.13.0, or a series like 2.8.") from None


@lru_cache(maxsize=4096)
def public_version(text: str) -> Version:
    """2.1.2.post4+cpu is 2.1.2. A pre-release or nightly stays itself."""
    version = _parse(text)
    numbers = (version.major, version.minor, version.micro, *version.release[3:])
    pre = "".join(map(str, version.pre or ()))
    dev = "" if version.dev is None else f".dev{version.dev}"
    return Version(".".join(map(str, numbers)) + pre + dev)


def resolve_version(text: str) -> str:
    """An exact version with three numbers or more, or a series with fewer."""
    version = _parse(clean(text).removesuffix(".*").removesuffix(".x"))
    if len(version.release) < 3 and not version.is_prerelease:
        return version.base_version
    return str(public_version(str(version)))


@lru_cache(maxsize=16384)
def version_matches(version: Version, asked: str | None) -> bool:
    if asked is None:
        return True
    wanted = Version(asked)
    if len(wanted.release) < 3:
        return version.release[: len(wanted.release)] == wanted.release
    return version == wanted


def preference(version: Version) -> tuple[bool, Version]:
    return not version.is_prerelease, version


def newest(versions: Iterable[Version]) -> Version | None:
    """The newest release, or the newest pre-release if there is none."""
    return max(versions, key=preference, default=None)
