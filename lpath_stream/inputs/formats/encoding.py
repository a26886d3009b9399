"""Encodes a picture losslessly, so that it decodes to the same pixels under any preprocessing."""

import io

from PIL import ExifTags

from lpath_stream.inputs.formats.pictures import PROFILE_KEY, Samples, Stored

PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")


def encoded(stored: Stored) -> bytes:
    file = io.BytesIO()
    if isinstance(stored, Samples):
        _write_tiff(stored, file)
    elif stored.mode == "CMYK":
        stored.save(file, "TIFF", compression="tiff_adobe_deflate")
    else:
        picture = (
            stored if stored.mode in PNG_MODES else stored.convert("RGBA" if stored.has_transparency_data else "RGB")
        )
        picture.save(file, "PNG", compress_level=1)
    return file.getvalue()


def _write_tiff(samples: Samples, file: io.BytesIO) -> None:
    import tifffile

    values = samples.values
    grey = "miniswhite" if samples.zero_is_white else "minisblack"
    tifffile.imwrite(
        file,
        values[..., 0] if values.shape[2] == 1 else values,
        photometric="rgb" if samples.colours.shape[2] == 3 else grey,
        planarconfig="contig" if values.shape[2] > 1 else None,
        extrasamples=["assocalpha" if samples.is_premultiplied else "unassalpha"] if samples.has_alpha else None,
        compression="zlib",
        iccprofile=samples.info.get(PROFILE_KEY),
        extratags=[(ExifTags.Base.Orientation, "H", 1, samples.orientation, True)],
        metadata=None,
    )
