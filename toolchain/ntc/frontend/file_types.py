"""Names the type of a file that ntc was given in place of one that it reads."""

import contextlib
import zipfile
from pathlib import Path

HDF5, NUMPY, ZIP, TEXT, EMPTY = "an HDF5 file", "a NumPy file", "a zip archive", "a text file", "an empty file"
HEAD_BYTES = 512
BY_START = {
    b"\x89HDF": HDF5,
    b"\x93NUMPY": NUMPY,
    b"PK": ZIP,
    b"MATLAB": "a MATLAB file",
    b"RIFF": "a WAV or other RIFF file",
    b"fLaC": "a FLAC file",
    b"PAR1": "a Parquet file",
    b"\x1f\x8b": "a gzip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook or other Office file",
    b"#!AER-DAT": "an AEDAT file",
    b"version https://git-lfs": "a Git LFS pointer (`git lfs pull` fetches its content)",
    **{bytes([0x80, protocol]): "a Python pickle or PyTorch checkpoint" for protocol in range(2, 6)},
}
BY_MEMBER = {".npy": NUMPY, "data.pkl": "a PyTorch checkpoint", "workbook.xml": "an Excel workbook"}
BY_SUFFIX = {".onnx": "an ONNX model", ".safetensors": "a safetensors file", ".tflite": "a TensorFlow Lite model"}


def file_type(path: Path) -> str:
    """As in "this is a MATLAB file"."""
    with path.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
    kind = next((kind for start, kind in BY_START.items() if head.startswith(start)), None)
    if kind == ZIP:
        with contextlib.suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
            return next((kind for end, kind in BY_MEMBER.items() for n in archive.namelist() if n.endswith(end)), ZIP)
        return "a zip or .npz archive that is damaged or cut short"
    if not head:
        return EMPTY
    is_text = all(byte >= ord(" ") or byte in b"\t\r\n" for byte in head)
    return kind or BY_SUFFIX.get(path.suffix.lower(), TEXT if is_text else "a binary file of unknown type")
