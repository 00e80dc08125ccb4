/* Starts and ends PETSc twice in one process, with the plugin loaded by the command line. */
#include <petscksp.h>

static PetscErrorCode SolveIdentity(void)
{
  PetscBool same;
  Mat       A;
  Vec       x, b;
  KSP       ksp;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsInsertString(NULL, "-ksp_type gpucg -pc_type gpuicc"));
  PetscCall(MatCreateSeqAIJ(PETSC_COMM_SELF, 4, 4, 1, NULL, &A));
  PetscCall(MatAssemblyBegin(A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatShift(A, 1));
  PetscCall(MatCreateVecs(A, &x, &b));
  PetscCall(VecSet(b, 2));
  PetscCall(KSPCreate(PETSC_COMM_SELF, &ksp));
  PetscCall(KSPSetOperators(ksp, A, A));
  PetscCall(KSPSetFromOptions(ksp));
  PetscCall(KSPSolve(ksp, b, x));
  PetscCall(VecEqual(x, b, &same));
  PetscCall(PetscPrintf(PETSC_COMM_SELF, same ? "solved\n" : "wrong\n"));
  /* PETSc destroys this one after the plugin's own finalizer has run. */
  PetscCall(PetscObjectRegisterDestroy((PetscObject)ksp));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  PetscCall(MatDestroy(&A));
  PetscFunctionReturn(0);
}

int main(int argc, char **argv)
{
  if (MPI_Init(&argc, &argv)) return 1;
  for (int round = 0; round < 2; round++) {
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCall(SolveIdentity());
    PetscCall(PetscFinalize());
  }
  return MPI_Finalize();
}
