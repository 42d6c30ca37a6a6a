"""Clones a module's repository with the user's own git, so its credentials and settings apply."""

import base64
import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from asyncengine.errors import InstallError
from asyncengine.install.disk import remove
from asyncengine.install.http import FIRST_RETRY_SECONDS
from asyncengine.install.module_sources import PackageSource, redact, without_passwords
from asyncengine.install.programs import run_program
from asyncengine.install.progress import Reporter

# Git sets these for its hooks. Left in, they would aim our commands at the user's own repository.
_REPOSITORY_VARIABLES = frozenset(
    f"GIT_{name}" for name in ("DIR", "WORK_TREE", "INDEX_FILE", "OBJECT_DIRECTORY", "COMMON_DIR", "PREFIX")
)
_TRANSIENT = ("timed out", "connection reset", "early eof", "rpc failed", "returned error: 5", "error: 429")


async def clone(
    source: PackageSource, folder: Path, env: Mapping[str, str], report: Reporter, retries: int
) -> None:
    """`folder` must be inside a scratch folder, which also takes the SSH key if the source has one."""
    options = source.options()
    environment = await run_sync(_environment, env, options.get("sshkey"), folder.parent)
    await _share_trust(source.url, folder.parent, environment)
    ref, depth = options.get("ref"), int(options.get("depth", 0))
    for attempt in range(retries + 1):
        try:
            await _clone(source.url, ref, depth, folder, environment)
            return
        except InstallError as error:
            if attempt == retries or not any(sign in str(error).lower() for sign in _TRANSIENT):
                raise
        await report(f"trying {redact(source.url)} again")
        await run_sync(remove, folder)
        await anyio.sleep(FIRST_RETRY_SECONDS * (attempt + 1))


async def _share_trust(url: str, directory: Path, env: dict[str, str]) -> None:
    """Many builds of git ignore SSL_CERT_FILE. Git's own setting, if there is one, comes first."""
    if url.startswith("https:") and env.get("SSL_CERT_FILE"):
        try:
            await _git(directory, env, "config", "--get-urlmatch", "http.sslCAInfo", url)
        except InstallError:
            env.setdefault("GIT_SSL_CAINFO", env["SSL_CERT_FILE"])


async def _clone(url: str, ref: str | None, depth: int, folder: Path, env: Mapping[str, str]) -> None:
    shallow = [f"--depth={depth}"] if depth else []
    if depth and ref:
        # Unlike `clone --branch`, a fetch also takes a full commit ID.
        await _git(folder.parent, env, "init", "--quiet", "--", folder.name)
        await _git(folder, env, "remote", "add", "--", "origin", url)
        await _git(folder, env, "fetch", "--quiet", *shallow, "--", "origin", ref)
        await _git(folder, env, "checkout", "--quiet", "FETCH_HEAD", "--")
    else:
        await _git(
            folder.parent, env, "clone", "--quiet", "--origin=origin", *shallow, "--", url, folder.name
        )
        if ref:
            await _git(folder, env, "checkout", "--quiet", ref, "--")
    if await anyio.Path(folder, ".gitmodules").exists():
        await _git(folder, env, "submodule", "update", "--quiet", "--init", "--recursive", *shallow)


async def _git(directory: Path, env: Mapping[str, str], *arguments: str) -> None:
    program = await run_sync(shutil.which, "git", os.X_OK, env.get("PATH", os.defpath))
    if program is None:
        raise InstallError.of("Git is not installed", "its source needs the program git on PATH.")
    command = [program, "-c", "protocol.ext.allow=never", *arguments]
    result = await run_program(command, directory, env)
    if result.returncode:
        output = without_passwords(result.stderr.decode(errors="replace")).strip()[-1000:]
        raise InstallError.of("Download failed", f"git {arguments[0]} failed: {output}")


def _environment(env: Mapping[str, str], key: str | None, scratch: Path) -> dict[str, str]:
    environment = {name: value for name, value in env.items() if name not in _REPOSITORY_VARIABLES}
    if "GIT_ALLOW_PROTOCOL" in environment:  # it overrides `protocol.ext.allow`
        allowed = environment["GIT_ALLOW_PROTOCOL"].split(":")
        environment["GIT_ALLOW_PROTOCOL"] = ":".join(each for each in allowed if each != "ext")
    if key:
        path = scratch / "ssh-key"
        path.touch(0o600)
        try:
            path.write_bytes(base64.b64decode(key.replace(" ", "+")))  # a query reads `+` as a space
        except ValueError:
            raise InstallError.of("Invalid module source", "sshkey must be in base64.") from None
        environment["GIT_SSH_COMMAND"] = f"{env.get('GIT_SSH_COMMAND', 'ssh')} -i {shlex.quote(str(path))}"
    return environment
