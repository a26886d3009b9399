"""Refuses the root folder of a labelled data set. Its defects and masks would be learnt as normal."""

import os
from pathlib import Path

from lpath_stream.errors import UsageError
from lpath_stream.inputs.sources.reading import Source

NORMAL = ("train", "good", "normal", "ok")  # the first that is there is the one to give
NOT_NORMAL = {"test", "ground_truth", "masks", "novel", "anomaly", "abnormal", "bad", "defect", "defective", "ng"}


def refuse_data_set_root(source: Source) -> None:
    """Raises if the folder is a data set's root.

    It also checks each subfolder, since MVTec AD has a root per object.
    """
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
    """Returns the subfolder of normal training images, such as train/good, or the folder itself if it has none."""
    inside = _subfolders(folder)
    if found := next((inside[name] for name in NORMAL if name in inside), None):
        below = _subfolders(found).keys()
        return _normal_folder(found) if below <= {*NORMAL, *NOT_NORMAL} else found
    return folder


def _subfolders(folder: Path) -> dict[str, Path]:
    """Returns the subfolders by their names in lower case. If the folder can't be listed, reading it reports that."""
    _, names, _ = next(os.walk(folder), ("", [], []))
    return {name.lower(): folder / name for name in sorted(names) if not name.startswith(".")}
