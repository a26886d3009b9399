"""Refuses the root folder of a labelled data set. Its defects and masks would be learnt as normal."""

import os
from pathlib import Path

from lpath_stream.errors import UsageError
from lpath_stream.inputs.sources.reading import Source

NORMAL = ("train", "good", "normal", "ok")  # the first that is there is the one to give
NOT_NORMAL = {"test", "ground_truth", "masks", "novel", "anomaly", "abnormal", "bad", "defect", "defective", "ng"}


def refuse_data_set_root(source: Source) -> None:
    """Also looks one level down, since MVTec AD has a root for each kind of object."""
    if not isinstance(source, str | os.PathLike):
        return
    root = Path(source)
    for folder in (root, *_subfolders(root).values()):
        inside = _subfolders(folder)
        if (normal := _normal_folder(folder)) != folder and (others := sorted(inside.keys() & NOT_NORMAL)):
            names = " and ".join(f"{inside[name].name}/" for name in others)
            raise UsageError(
                f"{str(folder)!r} looks like the root of a data set. All that is fitted is taken to be normal, and "
                f"that would include its {names}. Give only the normal training images: {str(normal)!r}."
            )


def _normal_folder(folder: Path) -> Path:
    """Such as its train/good, or itself if it has none of those."""
    inside = _subfolders(folder)
    if found := next((inside[name] for name in NORMAL if name in inside), None):
        below = _subfolders(found).keys()
        return _normal_folder(found) if below <= {*NORMAL, *NOT_NORMAL} else found
    return folder


def _subfolders(folder: Path) -> dict[str, Path]:
    """By their names in lower case. The reading that follows names a folder that can't be listed."""
    _, names, _ = next(os.walk(folder), ("", [], []))
    return {name.lower(): folder / name for name in sorted(names) if not name.startswith(".")}
