#!/usr/bin/env python3
"""Install a pinned set of tools into the cache, once, and print its bin folder.

    python3 tests/support/tools.py kubernetes

A set is a file in pins/: NAME.txt lists PyPI requirements, NAME.conda lists
conda-forge packages, and NAME.apt lists the names that one Debian package has had, the
newest first. The cache is $XDG_CACHE_HOME/ec2-node-reaper.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

PINS = Path(__file__).resolve().parent / "pins"


def cache_dir() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base) / "ec2-node-reaper"


def run(*command: str | Path) -> None:
    # Standard output is reserved for the folder that callers read.
    subprocess.run(command, check=True, stdout=sys.stderr)


def install_from_pypi(pins: Path, prefix: Path) -> None:
    # Only the conda installer runs on this machine's Python, which can be too old for the rest.
    python = sys.executable if pins.stem == "rattler" else ensure("python") / "python"
    run(python, "-m", "venv", prefix)
    run(prefix / "bin/python", "-m", "pip", "install", "--quiet", "-r", pins)


def install_from_conda_forge(pins: Path, prefix: Path) -> None:
    helper = Path(__file__).with_name("conda_install.py")
    downloads = prefix.with_name(prefix.name + ".downloads")
    python = ensure("rattler") / "python"
    run(python, helper, prefix, downloads, *pins.read_text().split())
    shutil.rmtree(downloads, ignore_errors=True)


def unpack_from_apt(pins: Path, prefix: Path) -> None:
    """With package lists of its own, so that it needs no root and changes nothing on the host."""
    state = prefix / "apt"
    (state / "partial").mkdir(parents=True)
    options = ["-o", f"Dir::State::Lists={state}", "-o", f"Dir::Cache={state}"]
    options += ["-o", "APT::Sandbox::User=", "-qq"]
    run("apt-get", *options, "update")
    known = subprocess.check_output(["apt-cache", *options, "pkgnames"], text=True).split()
    names = pins.read_text().split()
    name = next((name for name in names if name in known), names[0])
    subprocess.run(["apt-get", *options, "download", name], check=True, cwd=state)
    run("dpkg-deb", "--extract", next(state.glob("*.deb")), prefix)
    if not (prefix / "bin").exists():
        (prefix / "bin").symlink_to("usr/bin" if (prefix / "usr/bin").exists() else "usr/sbin")
    shutil.rmtree(state)


def ensure(name: str) -> Path:
    """Return the bin folder of the set, installing it first if its pins are new."""
    pins = next(PINS.glob(f"{name}.*"), None)
    if pins is None:
        known = ", ".join(sorted(path.stem for path in PINS.iterdir()))
        sys.exit(f"There is no tool set named {name!r}. Choose from: {known}.")
    digest = hashlib.sha256(pins.read_bytes()).hexdigest()[:12]
    prefix = cache_dir() / f"{name}-{digest}"
    complete = prefix / ".complete"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(prefix.with_name(prefix.name + ".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Installing {name} into {prefix} (once) ...", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            if pins.suffix == ".conda":
                install_from_conda_forge(pins, prefix)
            elif pins.suffix == ".apt":
                unpack_from_apt(pins, prefix)
            else:
                install_from_pypi(pins, prefix)
            complete.touch()
    return prefix / "bin"


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        print(ensure(sys.argv[1]))
    except subprocess.CalledProcessError:
        sys.exit(
            f"Could not install {sys.argv[1]}; the cause is above. It needs access to PyPI "
            "and conda-forge, to apt for a Debian package, and Python's venv module (python3-venv)."
        )
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
