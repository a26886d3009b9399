"""Labels beside an archived log. Each decision is a file of its own, so that no writer waits for another."""

from collections.abc import Iterator

from lpath_stream.log.archive.stores import Store
from lpath_stream.log.labels import FOLDER, file_for


def write_label_file(store: Store, content: bytes) -> None:
    path = file_for(content)
    store.write(f"{path}.part", content)
    store.move(f"{path}.part", path)


def label_files(store: Store) -> Iterator[str]:
    paths = [] if store.is_file() else store.sizes(FOLDER)
    return (path for path in paths if path.endswith(".json") and not path.startswith(f"{FOLDER}/."))
