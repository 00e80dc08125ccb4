static const char help[] = "Solves the Helmholtz equation in a cube of lossy material. It needs a complex PETSc. The\n\
matrix equals its transpose but is not Hermitian, which suits COCG or BiCG:\n\
  -dll_append /path/to/libkspgpu.so -ksp_type gpucg -ksp_cg_type symmetric -pc_type gpuicc\n\
  -dll_append /path/to/libkspgpu.so -ksp_type gpubicg -pc_type gpuilu\n\
  -n N   cells a side\n";

#include "cube.h"
#include <petscksp.h>

/* A plane wave along the first axis, whose phase grows by k from cell to cell. */
static PetscErrorCode SetWave(PetscInt n, PetscReal k, Vec wave)
{
  PetscInt     first, last;
  PetscScalar *value;

  PetscFunctionBeginUser;
  PetscCall(VecGetOwnershipRange(wave, &first, &last));
  PetscCall(VecGetArrayWrite(wave, &value));
  for (PetscInt cell = first; cell < last; cell++)
    value[cell - first] = PetscExpScalar(PETSC_i * k * (PetscReal)(cell % n));
  PetscCall(VecRestoreArrayWrite(wave, &value));
  PetscFunctionReturn(0);
}

int main(int argc, char **argv)
{
  const PetscReal k = 2 * PETSC_PI / 10, loss = 0.5; /* ten cells to a wavelength */
  PetscInt        n = 48, its;
  PetscReal       error;
  Mat             A;
  Vec             x, b, wave;
  KSP             ksp;

  PetscCall(PetscInitialize(&argc, &argv, NULL, help));
  PetscCheck(PetscDefined(USE_COMPLEX), PETSC_COMM_WORLD, PETSC_ERR_SUP, "This tutorial needs a complex PETSc");
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-n", &n, NULL));
  PetscCall(AssembleDiffusion(n, &A));
  PetscCall(MatShift(A, -k * k * (1 + loss * PETSC_i)));
  PetscCall(MatSetOption(A, MAT_SYMMETRIC, PETSC_TRUE));
  PetscCall(MatCreateVecs(A, &x, &b));
  PetscCall(VecDuplicate(x, &wave));
  PetscCall(SetWave(n, k, wave));
  PetscCall(MatMult(A, wave, b));

  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, A, A));
  PetscCall(KSPSetTolerances(ksp, PETSC_SQRT_MACHINE_EPSILON / 100, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
  PetscCall(KSPSetErrorIfNotConverged(ksp, PETSC_TRUE));
  PetscCall(KSPSetFromOptions(ksp));
  PetscCall(KSPSolve(ksp, b, x));

  PetscCall(KSPGetIterationNumber(ksp, &its));
  PetscCall(VecAXPY(x, -1, wave));
  PetscCall(VecNorm(x, NORM_INFINITY, &error));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "%" PetscInt_FMT " iterations, largest error %.1e\n", its, (double)error));

  PetscCall(KSPDestroy(&ksp));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  PetscCall(VecDestroy(&wave));
  PetscCall(MatDestroy(&A));
  PetscCall(PetscFinalize());
  return error < 1e-3 ? 0 : 1;
}
