"""The release files, and the other ways to install the CLI."""

import shutil
import tarfile
import zipfile

from harness import ROOT


def test_the_binary_in_the_zip_passes_the_end_to_end_tests_of_the_samples_and_the_template(
    shell, package, tmp_path
):
    with zipfile.ZipFile(package) as archive:
        (entry,) = archive.infolist()
        assert entry.filename == "bootstrap" and entry.external_attr >> 16 & 0o111
        archive.extractall(tmp_path)
    (tmp_path / "bootstrap").chmod(0o755)
    command = ["cargo", "test", "--locked", "--test", "e2e", "template::"]
    assert "4 passed; 0 failed" in shell.run(*command, E2E_BINARY=str(tmp_path / "bootstrap"))


def test_the_release_files_are_small_and_match_their_checksums(shell, package, tmp_path):
    assert package.stat().st_size <= 4_000_000
    assert shell.run("sha256sum", "--check", "SHA256SUMS", cwd=package.parent).count(": OK") == 2
    shell.run("tar", "-xf", package.with_name("ec2-node-reaper-linux-x86_64.tar.gz"), cwd=tmp_path)
    assert shell.run(tmp_path / "ec2-node-reaper", "--version").startswith("ec2-node-reaper ")


def install(shell, root, *source):
    # A debug build in the project's target folder reuses the dependencies built there.
    options = ["--locked", "--debug", "--target-dir", ROOT / "target", "--root", root]
    shell.run("cargo", "install", *options, *source)
    assert "Usage: ec2-node-reaper" in shell.run(root / "bin/ec2-node-reaper", "--help")


def test_cargo_installs_the_packaged_crate(shell, tmp_path):
    options = ["--locked", "--no-verify", "--allow-dirty", "--target-dir", tmp_path]
    shell.run("cargo", "package", *options)
    (crate,) = (tmp_path / "package").glob("*.crate")
    with tarfile.open(crate) as archive:
        archive.extractall(tmp_path)
    install(shell, tmp_path, "--path", tmp_path / crate.stem)


def test_cargo_installs_from_a_git_url(shell, tmp_path):
    # A repository of its own holds the files as they are now, committed or not.
    repository = tmp_path / "repository"
    shutil.copytree(ROOT, repository, ignore=shutil.ignore_patterns("target", ".git", ".aws-sam"))
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "test"]):
        shell.run("git", *command, cwd=repository)
    install(shell, tmp_path, "--git", repository.as_uri())
