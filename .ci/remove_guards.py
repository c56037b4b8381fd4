#!/usr/bin/env python3
"""Remove each guard in turn, in a copy of the project, and check that a test fails.

    python3 .ci/remove_guards.py [--list] [PART_OF_A_NAME ...]

--list only checks that each guard is still where guards.py says.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from guards import GUARDS, Guard

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "target/guards/project"


def run_tests(guard: Guard) -> str:
    """Return "passed", "failed" or "broken", which is anything but a verdict of the tests."""
    env = {**os.environ, "CARGO_TARGET_DIR": str(COPY.parent / "target"), "INSTA_UPDATE": "no"}
    command = ["cargo", "test", "--locked", *guard.tests.split()]
    output = subprocess.run(command, cwd=COPY, env=env, capture_output=True, text=True).stdout
    if "test result: FAILED" in output:
        return "failed"
    return "passed" if "test result: ok" in output and " 0 passed" not in output else "broken"


def run_tests_without(guard: Guard) -> str:
    path = COPY / guard.path
    original = path.read_text()
    path.write_text(original.replace(guard.code, guard.without))
    try:
        return run_tests(guard)
    finally:
        path.write_text(original)


def main(arguments: list[str]) -> int:
    for guard in GUARDS:
        if (ROOT / guard.path).read_text().count(guard.code) != 1:
            sys.exit(f"The guard '{guard.name}' is not exactly once in {guard.path}: see guards.py")
    if arguments == ["--list"]:
        print(f"All {len(GUARDS)} guards are in place.")
        return 0

    chosen = [g for g in GUARDS if not arguments or any(part in g.name for part in arguments)]
    shutil.rmtree(COPY, ignore_errors=True)
    ignore = shutil.ignore_patterns("target", ".git", ".aws-sam")
    shutil.copytree(ROOT, COPY, ignore=ignore, copy_function=shutil.copy)
    for guard in {guard.tests: guard for guard in chosen}.values():
        if run_tests(guard) != "passed":
            sys.exit(f"`cargo test {guard.tests}` must pass with every guard in place.")

    noticed = 0
    for guard in chosen:
        result = run_tests_without(guard)
        noticed += result == "failed"
        verdict = {"failed": "noticed", "passed": "NOT NOTICED", "broken": "DID NOT BUILD"}[result]
        print(f"{verdict:14}{guard.name:42}cargo test {guard.tests}", flush=True)
    print(f"{noticed} of {len(chosen)} removals failed a test.")
    return 0 if chosen and noticed == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
