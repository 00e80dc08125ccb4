/* The operator that the tutorials on a cube of n^3 cells start from. */
#pragma once
#include <petscmat.h>

/* Seven-point finite volumes, with the walls held at zero. */
static inline PetscErrorCode AssembleDiffusion(PetscInt n, Mat *A)
{
  const PetscInt stride[] = {1, n, n * n};
  PetscInt       first, last;

  PetscFunctionBeginUser;
  PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, n * n * n, n * n * n, 7, NULL, 6, NULL, A));
  PetscCall(MatGetOwnershipRange(*A, &first, &last));
  for (PetscInt cell = first; cell < last; cell++) {
    PetscCall(MatSetValue(*A, cell, cell, 6, INSERT_VALUES));
    for (int axis = 0; axis < 3; axis++) {
      const PetscInt place = cell / stride[axis] % n;
      if (place > 0) PetscCall(MatSetValue(*A, cell, cell - stride[axis], -1, INSERT_VALUES));
      if (place < n - 1) PetscCall(MatSetValue(*A, cell, cell + stride[axis], -1, INSERT_VALUES));
    }
  }
  PetscCall(MatAssemblyBegin(*A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(*A, MAT_FINAL_ASSEMBLY));
  PetscFunctionReturn(0);
}
