"""usage: plot.py TABLE PICTURE

Draws the first and the further solve of each case in a table that kspgpu_bench printed. It needs Matplotlib.
"""

import re
import sys
from pathlib import Path

from matplotlib import pyplot

ROW = re.compile(r"^(\S+) +(\w+)\+(\w+) +\d+ +([\d.]+) +([\d.]+) .* CONVERGED_\w+$", re.M)
TITLES = ("Set-up and solve, ms", "A further solve, ms")


def main(table: str, picture: str) -> None:
    series: dict[str, list[tuple[str, float, float]]] = {}
    for system, _, pc, first, solve in ROW.findall(Path(table).read_text()):
        label = re.sub("i(cc|lu)", "icc or ilu", pc.removeprefix("gpu"))
        label = f"kspgpu, {label}" if pc.startswith("gpu") else f"PETSc, {label}"
        series.setdefault(label, []).append((system, float(first), float(solve)))
    if not series:
        sys.exit(f"{table} has no row that converged")

    figure, panels = pyplot.subplots(1, 2, sharey=True, figsize=(9, 4), layout="constrained")
    for column, (panel, title) in enumerate(zip(panels, TITLES, strict=True), start=1):
        for label, rows in series.items():
            marker = "o" if label.startswith("kspgpu") else "x"
            panel.scatter([row[column] for row in rows], [row[0] for row in rows], label=label, marker=marker)
        panel.set(xscale="log", xlabel=title)
        panel.grid(alpha=0.3)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(series))
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
