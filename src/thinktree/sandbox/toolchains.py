"""What any project's commands may see: the system, the toolchains with their caches, and a few variables."""

import os
import re
import site
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

# Not all of /usr or /etc: people keep projects in /usr/src, and passwords in settings.
_SYSTEM = {
    "/": "bin sbin lib lib32 lib64 libx32 nix/store gnu/store snap sys/devices/system/cpu sys/fs/cgroup",
    "/usr": "bin sbin lib lib32 lib64 libx32 libexec share include *-linux-*",
    "/usr/local": "bin sbin lib lib64 libexec share include",
    "/etc": "alternatives ld.so.* passwd group hosts host.conf gai.conf nsswitch.conf resolv.conf protocols services "
    "localtime timezone locale.* os-release debian_version mime.types fonts terminfo ssl/certs ssl/openssl.cnf "
    "pki/tls/certs pki/tls/openssl.cnf pki/ca-trust ca-certificates crypto-policies java* python* perl R php "
    "maven/m2.conf maven/logging texmf",
}

# Of an installation, beside its `bin`. Its settings are left out, since they may hold a registry's password.
_INSTALLED = "bin lib lib64 libexec include share pyvenv.cfg ssl go Cellar opt *-linux-*"
_WHOLE = ("pkg/tool", "jmods", "boot/plexus-*")  # Go, a JDK and Maven need all of theirs

# The variable that moves a tool's folder, where that is by default, and the parts of it that hold no login.
_HOMES = (
    ("PYENV_ROOT", ".pyenv", "bin libexec plugins pyenv.d shims versions version"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", "."),
    ("POETRY_VIRTUALENVS_PATH", ".cache/pypoetry/virtualenvs", "."),
    ("POETRY_CONFIG_DIR", ".config/pypoetry", "config.toml"),
    ("WORKON_HOME", ".local/share/virtualenvs", "."),
    ("RUSTUP_HOME", ".rustup", "toolchains settings.toml"),
    ("CARGO_HOME", ".cargo", "bin registry git/checkouts git/db"),
    ("GOPATH", "go", "pkg/mod"),
    ("GOMODCACHE", "go/pkg/mod", "."),
    ("NVM_DIR", ".nvm", "versions"),
    ("VOLTA_HOME", ".volta", "."),
    ("COREPACK_HOME", ".cache/node/corepack", "."),
    ("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright", "."),
    ("ASDF_DATA_DIR", ".asdf", "."),
    ("MISE_DATA_DIR", ".local/share/mise", "installs shims"),
    ("RBENV_ROOT", ".rbenv", "."),
    ("GEM_HOME", ".gem", "ruby gems specifications extensions"),
    ("NUGET_PACKAGES", ".nuget/packages", "."),
    ("", ".m2", "repository"),
    ("", ".", ".tool-versions"),
)
_PREFIXES = ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT")
_SEARCH_PATHS = ("PYTHONPATH", "NODE_PATH", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR")
_SETTINGS = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|TZ|TERM|USER|LOGNAME|CI|CC|CXX|PYENV_VERSION|PYTHONHASHSEED|PYTHONUTF8|NODE_ENV"
    r"|PYTEST_DISABLE_PLUGIN_AUTOLOAD|RUSTUP_TOOLCHAIN|GOFLAGS|CGO_ENABLED|(?:OMP|MKL)_NUM_THREADS|OPENBLAS_\w+"
    r"|SYSTEMROOT|COMSPEC|PATHEXT"
)


def variables() -> dict[str, str]:
    """Those that say where tools are and how they behave."""
    listed = {*_PREFIXES, *_SEARCH_PATHS, *(name for name, _, _ in _HOMES)}
    found = {name: value for name, value in os.environ.items() if name in listed or _SETTINGS.fullmatch(name)}
    found["PATH"] = os.pathsep.join([found.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    return found


def written_homes() -> list[Path]:
    """Tools write to these even when they install nothing, and images often move them out of the user's home."""
    return [path for name in ("RUSTUP_HOME", "CARGO_HOME") for path in _entries(os.environ.get(name, ""))]


def system() -> list[Path]:
    return [path for folder, parts in _SYSTEM.items() for path in _parts(Path(folder), parts)]


def toolchains(environments: Iterable[Path] = ()) -> list[Path]:
    """The programs on PATH, what they and these virtual environments are installed with, and their caches."""
    folders = [*_entries(variables()["PATH"]), *(each / "bin" for each in environments)]
    folders += [prefix / "bin" for name in _PREFIXES for prefix in _entries(os.environ.get(name, ""))]
    found = [path for name in _SEARCH_PATHS for path in _entries(os.environ.get(name, ""))]
    found += [Path(site.getusersitepackages())]
    for name, usual, parts in _HOMES:
        for folder in _entries(os.environ.get(name, "")) or [Path.home() / usual]:
            found += _parts(folder, parts)
    found += programs(folders)
    return [path for path in dict.fromkeys(found) if not Path.home().is_relative_to(path)]


def programs(folders: list[Path]) -> Iterator[Path]:
    """A program is often a link into its installation, and a virtual environment's Python into another."""
    known, seen = set(system()), set[Path]()
    while folders:
        folder = folders.pop()
        if folder in seen or not os.access(folder, os.R_OK) or not folder.is_dir():
            continue
        seen.add(folder)
        if known.isdisjoint([folder, *folder.parents]):
            yield folder
            yield from _installation(folder.parent) if folder.name == "bin" else ()
        for step in {folder / Path(entry).readlink() for entry in os.scandir(folder) if entry.is_symlink()}:
            for target in {os.path.normpath(step), os.path.realpath(step)}:
                if target.startswith(("/usr/bin/", "/usr/lib/", "/usr/share/", "/bin/", "/etc/")):
                    continue
                if "/node_modules/" in target:
                    yield Path(target.partition("/node_modules/")[0], "node_modules")
                elif Path(target).parent.name == "bin":
                    folders.append(Path(target).parent)
                elif os.access(target, os.X_OK) and Path(target).is_file():
                    yield Path(target)


def _installation(prefix: Path) -> list[Path]:
    if prefix in (Path.home(), Path.home() / ".local"):  # the rest of these is the user's own
        return []
    if any(any(prefix.glob(mark)) for mark in _WHOLE):
        return [prefix]
    return _parts(prefix, _INSTALLED)


def _parts(folder: Path, patterns: str) -> list[Path]:
    found = [path for pattern in patterns.split() for path in ([folder] if pattern == "." else folder.glob(pattern))]
    return [path for path in found if os.access(path, os.R_OK)]


def _entries(value: str) -> list[Path]:
    return [Path(os.path.normpath(entry)) for entry in value.split(os.pathsep) if Path(entry).is_absolute()]
