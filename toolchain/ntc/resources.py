"""Where templates, boards, firmware and examples are: inside the wheel, or at the root of a checkout."""

from pathlib import Path

_PACKAGED = Path(__file__).parent / "_data"
_ROOT = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2]

TEMPLATES = _ROOT / "templates"
BOARDS = _ROOT / "boards"
FIRMWARE = _ROOT / "firmware"
EXAMPLES = _ROOT / "examples"
