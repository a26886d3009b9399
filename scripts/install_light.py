"""Installs lpath-stream into a new virtual environment, with only what a CPU worker and the log's readers need."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import venv
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LEFT_OUT = (
    "confluent-kafka",
    "huggingface-hub",
    "imagecodecs",
    "jinja2",
    "matplotlib",
    "onnx",
    "pyod",
    "scikit-learn",
    "torch",
)
# Parts of the wheels that nothing here loads: a fifth of the whole.
UNUSED = (
    "numpy/**/tests",
    "onnxruntime/capi/libonnxruntime.*",  # a second copy, for C programs
    "onnxruntime/transformers",
    "pyarrow/*flight*",
    "pyarrow/include",
    "pyarrow/tests",
    "scipy/**/tests",
    "zstandard/_cffi.*",  # for PyPy
)


def requirements(extras: Sequence[str] = ()) -> list[str]:
    """An extra is one of the project's, or a package that is otherwise left out."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    full = {re.split(r"[^\w-]", line)[0]: line for line in project["dependencies"]}
    choices = project["optional-dependencies"] | {name: [full.pop(name)] for name in LEFT_OUT}
    del choices["semantic"], choices["torch"]
    if unknown := [extra for extra in extras if extra not in choices]:
        sys.exit(
            f"error: the light install has no extra {unknown[0]!r}. Choose from {', '.join(sorted(choices))}. "
            "For torch and `semantic`, use the full install: `pip install .`, or a container built with INSTALL=full."
        )
    return [*full.values(), *(line for extra in extras for line in choices[extra])]


def install(folder: Path, wanted: list[str]) -> None:
    venv.create(folder, with_pip=True, symlinks=True)
    python = [str(folder / "bin/python"), "-I", "-m"]
    pip = [*python, "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    subprocess.run([*python, "pip", "uninstall", "-qq", "--yes", "setuptools"], check=True)  # Python 3.11 brings it
    with tempfile.NamedTemporaryFile("w") as versions:
        print(*re.findall(r"^[a-z][^\\\n]*", (ROOT / "requirements.lock").read_text(), re.M), sep="\n", file=versions)
        versions.flush()
        subprocess.run([*pip, "--constraint", versions.name, *wanted], check=True)
    subprocess.run([*pip, "--no-deps", str(ROOT)], check=True)
    for pattern in UNUSED:
        for path in list(folder.glob(f"lib/*/site-packages/{pattern}")):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    # A container can't write its bytecode later, and each of its processes would compile everything again.
    subprocess.run([*python, "compileall", "-qq", str(folder / "lib")], check=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--extras", default="", metavar="NAME,...", help="such as registry,imagecodecs")
    flags = parser.parse_args()
    wanted = requirements(flags.extras.replace(",", " ").split())
    if flags.folder.exists() and (flags.folder.is_file() or any(flags.folder.iterdir())):
        sys.exit(f"error: {flags.folder} is in use. Delete it, or name a new folder.")
    try:
        install(flags.folder, wanted)
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"error: {error} Mend the cause, delete {flags.folder}, and try again.")
    print(f"Installed {flags.folder / 'bin/lpath-stream'}")


if __name__ == "__main__":
    main()
