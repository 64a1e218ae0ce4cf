"""Lines of job scripts, in which paths and names stay text."""

import os
import re
import shlex
import sys
from pathlib import Path

from latml.compute.batch.profiles import Profile
from latml.errors import LatmlError


def words(*texts: object) -> str:
    """Each text as one word that the shell leaves alone.

    >>> words("cd", "a b; $(c)")
    "cd 'a b; $(c)'"
    """
    for text in map(str, texts):
        # Some batch systems read directives from any line of a script, quoted or not.
        if "\n" in text or "\r" in text:
            raise LatmlError(f"a job script cannot hold {text!r}, which has a line break")
    return shlex.join(map(str, texts))


def path_on_node(path: str) -> str:
    """One word in which only a leading `~` and `$VARIABLES` are expanded.

    >>> print(path_on_node("$TMPDIR/my files"))
    "$TMPDIR"'/my files'
    """
    parts = re.split(r"(\$[A-Za-z_]\w*|\$\{\w+\})", re.sub(r"^~(?=/|$)", "${HOME}", path))
    return "".join(f'"{part}"' if i % 2 else words(part) for i, part in enumerate(parts) if part)


def python_module(profile: Profile, module: str, *arguments: object) -> str:
    """The command that runs `module` with the profile's Python, or else with this one."""
    python = profile.options["python"] or sys.executable
    # Anything but a file is a command, such as `apptainer exec latml.sif python`.
    python = words(python) if Path(python).is_file() else python
    # -P: files in the working directory must not shadow modules.
    return f"{python} {words('-P', '-m', module, *arguments)}"


def preamble(profile: Profile) -> list[str]:
    """What starts every job: this working directory and path, and the site's prologue."""
    options = profile.options
    prologue = options["job-script-prologue"] or options["env-extra"] or []
    # Not every batch system passes on the path, on which a job finds the command that submits.
    path = f'export PATH="$PATH":{words(os.environ.get("PATH", os.defpath))}'
    return [words("cd", Path.cwd()), path, *filter(None, prologue)]


def local_path(path: str) -> Path:
    """A path from a profile, as this process sees it."""
    return Path(os.path.expandvars(path)).expanduser().absolute()


def last_lines(log: Path, count: int = 12) -> str:
    """The end of a log, indented to follow a message."""
    try:
        with log.open("rb") as file:
            file.seek(max(log.stat().st_size - 8000, 0))
            lines = file.read().decode(errors="replace").strip().splitlines()
    except OSError:
        return ""
    return "".join(f"\n  {line}" for line in lines[-count:])
