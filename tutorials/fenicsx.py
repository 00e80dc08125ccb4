"""Solves steady heat flow with FEniCSx 0.11, on tetrahedra that Gmsh fits into a cube with a spherical hole.

The solver's options have the prefix heat_. This saves stock PETSc's answer, and then compares the GPU's with it:

    PETSC_OPTIONS='-heat_ksp_type cg -heat_pc_type jacobi -heat_ksp_view_solution binary:stock' python3 fenicsx.py
    PETSC_OPTIONS='-dll_append /path/to/libkspgpu.so -heat_ksp_type gpucg -heat_pc_type gpuicc -reference stock' \\
        python3 fenicsx.py

Compare on one rank: on several, the unknowns may be numbered differently in each run.
-size H sets the length of an edge.
"""

import sys

import gmsh
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem
from dolfinx.io.gmsh import model_to_mesh
from mpi4py import MPI
from petsc4py import PETSc


def create_mesh(size: float) -> mesh.Mesh:
    gmsh.initialize()
    gmsh.option.setNumber("General.Terminal", 0)
    gmsh.option.setNumber("Mesh.MeshSizeMax", size)
    if MPI.COMM_WORLD.rank == 0:
        cube = gmsh.model.occ.addBox(0, 0, 0, 1, 1, 1)
        hole = gmsh.model.occ.addSphere(0.4, 0.5, 0.6, 0.25)
        gmsh.model.occ.cut([(3, cube)], [(3, hole)])
        gmsh.model.occ.synchronize()
        gmsh.model.addPhysicalGroup(3, [cube])
        gmsh.model.mesh.generate(3)
    domain: mesh.Mesh = model_to_mesh(gmsh.model, MPI.COMM_WORLD, rank=0).mesh
    gmsh.finalize()
    return domain


def agrees(solution: PETSc.Vec, other: PETSc.Vec, name: str) -> bool:
    difference = (solution - other).norm(PETSc.NormType.INFINITY)
    PETSc.Sys.Print(f"largest difference from {name}: {difference:.1e}")
    return bool(difference < 1e-7)


def main() -> int:
    options = PETSc.Options()
    domain = create_mesh(options.getReal("size", 0.08))
    space = fem.functionspace(domain, ("Lagrange", 2))

    # These elements hold a quadratic temperature exactly, so any error is the solver's.
    x = ufl.SpatialCoordinate(domain)
    temperature = x[0] * x[1] + x[2] * (1 - x[2])
    conductivity = 1 + 9 * x[2]
    source = -ufl.div(conductivity * ufl.grad(temperature))
    exact = fem.Function(space)
    exact.interpolate(fem.Expression(temperature, space.element.interpolation_points))

    domain.topology.create_connectivity(2, 3)
    surface = fem.locate_dofs_topological(space, 2, mesh.exterior_facet_indices(domain.topology))
    u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
    problem = LinearProblem(
        conductivity * ufl.inner(ufl.grad(u), ufl.grad(v)) * ufl.dx,
        ufl.inner(source, v) * ufl.dx,
        bcs=[fem.dirichletbc(exact, surface)],
        petsc_options_prefix="heat_",
        petsc_options={"ksp_rtol": 1e-11, "ksp_error_if_not_converged": True},
    )
    problem.solve()

    ksp, solution = problem.solver, problem.x
    PETSc.Sys.Print(f"{solution.getSize()} unknowns, {ksp.getIterationNumber()} iterations of {ksp.getType()}")
    right = agrees(solution, exact.x.petsc_vec, "the exact solution")
    if options.hasName("reference"):
        reference = solution.duplicate()
        reference.setOptionsPrefix(solution.getOptionsPrefix())
        reference.load(PETSc.Viewer().createBinary(options.getString("reference"), "r"))
        right &= agrees(solution, reference, "the reference")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
