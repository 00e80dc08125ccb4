"""Checks that docs/troubleshooting.md quotes each error and warning in src/, with ... for the parts that vary."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

STRING = r'"(?:[^"\\]|\\.)*"'
CALL = re.compile(rf'\b(?:PetscCheck|SETERRQ|PetscFPrintf)\((?:{STRING}|[^";])*;')
# The format follows the error code or the stream, in literals and PETSc's macros for integers.
FORMAT = re.compile(rf"(?:PETSC_ERR_\w+|PETSC_STDERR),[\s\\]*((?:(?:{STRING}|\w+_FMT)[\s\\]*)+)")


def messages() -> Iterator[str]:
    for source in sorted(Path("src").rglob("*.[ch]")):
        for call in CALL.findall(source.read_text()):
            for pieces in FORMAT.findall(call):
                text = "".join(
                    piece[1:-1] if piece[0] == '"' else "d" for piece in re.findall(rf"{STRING}|\w+", pieces)
                )
                yield re.sub(r"%[\d.]*[zl]*[a-z]", "...", text).removesuffix(r"\n")


if __name__ == "__main__":
    page = Path("docs/troubleshooting.md").read_text()
    found = list(messages())
    print(f"The source has {len(found)} messages")
    sys.exit("\n".join(f"Missing: `{text}`" for text in found if f"`{text}`" not in page) or int(not found))
