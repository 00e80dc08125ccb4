"""Solves convection and diffusion on a square of n^2 cells with petsc4py.

PETSc loads plugins when it is imported, so the options go in the environment:

    PETSC_OPTIONS='-dll_append /path/to/libkspgpu.so -ksp_type gpubcgs -pc_type gpuilu -n 200' python3 convection.py
"""

import sys

from petsc4py import PETSc


def assemble(n: int, wind: float) -> PETSc.Mat:
    """Upwind finite volumes for a wind along the diagonal, with the walls held at zero."""
    matrix = PETSc.Mat().createAIJ(n * n, nnz=(5, 4))
    for cell in range(*matrix.getOwnershipRange()):
        matrix[cell, cell] = 4 + 2 * wind
        for stride in (1, n):
            place = cell // stride % n
            if place > 0:
                matrix[cell, cell - stride] = -1 - wind
            if place < n - 1:
                matrix[cell, cell + stride] = -1
    matrix.assemble()
    return matrix


def main() -> int:
    matrix = assemble(PETSc.Options().getInt("n", 200), wind=0.1)
    exact, source = matrix.createVecs()
    exact.setRandom()
    matrix.mult(exact, source)

    solution = exact.duplicate()
    ksp = PETSc.KSP().create()
    ksp.setOperators(matrix)
    ksp.setTolerances(rtol=1e-10)
    ksp.setFromOptions()
    ksp.solve(source, solution)

    error = (solution - exact).norm(PETSc.NormType.INFINITY)
    PETSc.Sys.Print(f"{ksp.getType()}: {ksp.getIterationNumber()} iterations, largest error {error:.1e}")
    return 0 if error < 1e-6 else 1


if __name__ == "__main__":
    sys.exit(main())
