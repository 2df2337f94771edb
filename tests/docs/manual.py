"""The manual's pages, and the commands in them."""

import re
import shlex
from pathlib import Path

from tests.support.real_data import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONFIGS = sorted((ROOT / "jobs/configs").glob("*.yaml"))
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def file_name(path):
    return path.name


def shell_lines(page):
    """The words of each command in the `sh` blocks of a page, or in the comments of a config."""
    text = page.read_text()
    if page.suffix == ".yaml":
        script = "\n".join(re.sub(r"\[(--.*?)\]", r"\1", line) for line in re.findall(r"^#   (.*)", text, re.MULTILINE))
    else:
        script = "".join(code for language, code in FENCED.findall(text) if language == "sh")
    lines = re.split(r"\n|&&", script.replace("\\\n", " "))
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def arguments(words):
    """What Raycipe's parser gets from this command; None if it runs another program."""
    match words:
        case ["ray", "job", "submit", *rest]:
            return arguments(rest[rest.index("--") + 1 :])
        case ["raycipe", *rest]:
            return rest
        case ["python", script, *rest] if script.startswith("jobs/"):
            assert (ROOT / script).is_file(), script
            return [Path(script).stem.replace("_", "-"), *rest]
    return None


def commands(page):
    return [found for words in shell_lines(page) if (found := arguments(words))]
