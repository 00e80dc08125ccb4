static const char help[] = "Solves steady diffusion in a cube of n^3 cells. It is an ordinary PETSc program, which\n\
knows nothing of kspgpu; these options move its solve to the GPU:\n\
  -dll_append /path/to/libkspgpu.so -ksp_type gpucg -pc_type gpuicc\n\
  -n N   cells a side\n";

#include "cube.h"
#include <petscksp.h>

int main(int argc, char **argv)
{
  PetscInt  n = 64, its;
  PetscReal error;
  Mat       A;
  Vec       x, b;
  KSP       ksp;

  PetscCall(PetscInitialize(&argc, &argv, NULL, help));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-n", &n, NULL));
  PetscCall(AssembleDiffusion(n, &A));
  /* The source for which the solution is 1 everywhere. */
  PetscCall(MatCreateVecs(A, &x, &b));
  PetscCall(VecSet(x, 1));
  PetscCall(MatMult(A, x, b));

  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, A, A));
  PetscCall(KSPSetTolerances(ksp, PETSC_SQRT_MACHINE_EPSILON / 10, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
  PetscCall(KSPSetErrorIfNotConverged(ksp, PETSC_TRUE));
  PetscCall(KSPSetFromOptions(ksp));
  PetscCall(KSPSolve(ksp, b, x));

  PetscCall(KSPGetIterationNumber(ksp, &its));
  PetscCall(VecShift(x, -1));
  PetscCall(VecNorm(x, NORM_INFINITY, &error));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD,
                        "%" PetscInt_FMT " unknowns, %" PetscInt_FMT " iterations, largest error %.1e\n", n * n * n,
                        its, (double)error));

  PetscCall(KSPDestroy(&ksp));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  PetscCall(MatDestroy(&A));
  PetscCall(PetscFinalize());
  return error < 1e-2 ? 0 : 1;
}
