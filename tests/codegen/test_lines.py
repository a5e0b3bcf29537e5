"""Long lines of generated C are broken, and stay the same code."""

import re

import pytest

from ntc.backend import limits
from ntc.codegen.lines import WIDTH, broken

TERMS = [f"a_rather_long_name_{n}" for n in range(12)]
WORDS = " ".join(TERMS)


def tokens(source):
    return re.sub(r"(?s)/\*.*?\*/", " ", source).split()


@pytest.mark.parametrize(
    "source",
    [
        f"    const int32_t total = {' + '.join(TERMS)};",
        f"    call(inner({', '.join(TERMS)}), last); /* {WORDS} */",
        f"    total = first\n        * {' + '.join(TERMS)};",
        f"/* {WORDS} */\nint x;",
        f"#define LIMIT 1u /* {WORDS} */",
    ],
)
def test_a_long_line_keeps_its_tokens_and_its_words(source):
    result = broken(source)
    assert max(map(len, result.splitlines())) <= WIDTH
    assert tokens(result) == tokens(source)
    assert sorted(re.findall(r"\w+", result)) == sorted(re.findall(r"\w+", source))


@pytest.mark.parametrize(
    "source",
    [
        f"    while ({' && '.join(TERMS)}) {{ {limits.passes(3)}",
        f"/* {WORDS}\n * {WORDS}\n * {WORDS} */\nint x;",
        f'    say("{", ".join(TERMS)}");',
        f"#define SUM ({' + '.join(TERMS)})",
        f"#define SUM \\\n    ({' + '.join(TERMS)})",
        f"#define SUM {{ \\\n    {', '.join(TERMS)}, \\\n}}",
    ],
)
def test_a_line_whose_ends_matter_stays_whole(source):
    assert broken(source) == source
