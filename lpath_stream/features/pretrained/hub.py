"""Finds a pretrained model's files in a folder, or downloads them from the Hugging Face hub."""

from collections.abc import Sequence
from pathlib import Path

from lpath_stream.errors import UsageError


class HubError(UsageError):
    """The model can't be downloaded."""


def model_folder(name: str, files: Sequence[str]) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    try:
        if not all(isinstance(try_to_load_from_cache(name, file), str) for file in files):
            get_hf_file_metadata(hf_hub_url(name, files[0]))  # where there is no hub, a download retries for 30 s
        # File by file, since a mirror of the hub may not list a repository. The first one settles the commit.
        folder = Path(hf_hub_download(name, files[0])).parent
        for file in files[1:]:
            hf_hub_download(name, file, revision=folder.name)
        return folder
    except Exception as error:  # the hub's client raises those of its HTTP library too
        cause = str(error).strip().partition("\n")[0]
        raise HubError(
            f"The embedding {name!r} is no folder, and can't be had from the model hub ({cause}). "
            f"Check the name and the network. Or copy its {', '.join(files)} into a folder, from "
            "a machine that reaches huggingface.co, and give that folder as --embedding."
        ) from error
