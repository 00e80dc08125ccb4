static const char help[] =
  "Solves for the displacements of an elastic lattice, stored in BAIJ with 3 by 3 blocks. The\n\
program links with kspgpu, and hands it preconditioning factors of its own.\n\
  -n N   nodes a side\n";

#include <kspgpu.h>

enum { BS = 3, STENCIL = 27 };

/* A bar joins each node to its 26 neighbours. Bars from the lowest layer go down to the fixed ground. */
static PetscErrorCode AssembleLattice(PetscInt n, Mat *A)
{
  const PetscInt rows = BS * n * n * n;
  PetscInt       first, last;

  PetscFunctionBeginUser;
  PetscCall(
    MatCreateBAIJ(PETSC_COMM_WORLD, BS, PETSC_DECIDE, PETSC_DECIDE, rows, rows, STENCIL, NULL, STENCIL, NULL, A));
  PetscCall(MatGetOwnershipRange(*A, &first, &last));
  for (PetscInt node = first / BS; node < last / BS; node++)
    for (int bar = 0; bar < STENCIL; bar++) {
      const int d[] = {bar % 3 - 1, bar / 3 % 3 - 1, bar / 9 - 1}, length2 = d[0] * d[0] + d[1] * d[1] + d[2] * d[2];
      const PetscInt x = node % n + d[0], y = node / n % n + d[1], z = node / (n * n) + d[2];
      /* PETSc skips a negative column. */
      const PetscInt ends[] = {node, z < 0 ? -1 : x + n * (y + n * z)};
      PetscScalar    stiffness[BS][2][BS];

      if (!length2 || x < 0 || x == n || y < 0 || y == n || z == n) continue;
      for (int i = 0; i < BS; i++)
        for (int j = 0; j < BS; j++) {
          stiffness[i][0][j] = (PetscReal)(d[i] * d[j]) / length2;
          stiffness[i][1][j] = -stiffness[i][0][j];
        }
      PetscCall(MatSetValuesBlocked(*A, 1, &node, 2, ends, &stiffness[0][0][0], ADD_VALUES));
    }
  PetscCall(MatAssemblyBegin(*A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(*A, MAT_FINAL_ASSEMBLY));
  PetscFunctionReturn(0);
}

/* Block symmetric Gauss-Seidel on this rank's part E + D + F of A: L = I + E D^-1 and U = D + F.
   L need not store its diagonal of ones. */
static PetscErrorCode CreateFactors(Mat A, Mat *L, Mat *U)
{
  const PetscScalar *inverses, *values;
  const PetscInt    *columns;
  PetscInt           rows, count;
  Mat                local;

  PetscFunctionBeginUser;
  PetscCall(MatGetDiagonalBlock(A, &local));
  PetscCall(MatGetSize(local, &rows, NULL));
  PetscCall(MatInvertBlockDiagonal(local, &inverses));
  PetscCall(MatCreateSeqBAIJ(PETSC_COMM_SELF, BS, rows, rows, STENCIL / 2, NULL, L));
  PetscCall(MatCreateSeqBAIJ(PETSC_COMM_SELF, BS, rows, rows, STENCIL / 2 + 1, NULL, U));
  for (PetscInt i = 0; i < rows; i++) {
    PetscCall(MatGetRow(local, i, &count, &columns, &values));
    for (PetscInt k = 0; k < count; k++) {
      const PetscInt j = columns[k], block = j / BS;
      if (block >= i / BS) PetscCall(MatSetValue(*U, i, j, values[k], ADD_VALUES));
      else
        for (int c = 0; c < BS; c++)
          PetscCall(
            MatSetValue(*L, i, BS * block + c, values[k] * inverses[BS * (BS * block + c) + j % BS], ADD_VALUES));
    }
    PetscCall(MatRestoreRow(local, i, &count, &columns, &values));
  }
  PetscCall(MatAssemblyBegin(*L, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(*L, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyBegin(*U, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(*U, MAT_FINAL_ASSEMBLY));
  PetscFunctionReturn(0);
}

int main(int argc, char **argv)
{
  PetscInt  n = 24, its;
  PetscReal error;
  Mat       A, L, U;
  Vec       x, b, exact;
  KSP       ksp;
  PC        pc;

  PetscCall(PetscInitialize(&argc, &argv, NULL, help));
  PetscCall(KSPGPURegister());
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-n", &n, NULL));
  PetscCall(AssembleLattice(n, &A));
  PetscCall(CreateFactors(A, &L, &U));
  /* The forces that hold the nodes at random displacements. */
  PetscCall(MatCreateVecs(A, &x, &b));
  PetscCall(VecDuplicate(x, &exact));
  PetscCall(VecSetRandom(exact, NULL));
  PetscCall(MatMult(A, exact, b));

  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, A, A));
  PetscCall(KSPSetType(ksp, KSPGPUCG));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(PCSetType(pc, PCGPUILU));
  PetscCall(PCGPUSetFactors(pc, L, U));
  PetscCall(KSPSetTolerances(ksp, PETSC_SQRT_MACHINE_EPSILON / 100, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
  PetscCall(KSPSetErrorIfNotConverged(ksp, PETSC_TRUE));
  PetscCall(KSPSetFromOptions(ksp));
  PetscCall(KSPSolve(ksp, b, x));

  PetscCall(KSPGetIterationNumber(ksp, &its));
  PetscCall(VecAXPY(x, -1, exact));
  PetscCall(VecNorm(x, NORM_INFINITY, &error));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "%" PetscInt_FMT " iterations, largest error %.1e\n", its, (double)error));

  PetscCall(KSPDestroy(&ksp));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  PetscCall(VecDestroy(&exact));
  PetscCall(MatDestroy(&L));
  PetscCall(MatDestroy(&U));
  PetscCall(MatDestroy(&A));
  PetscCall(PetscFinalize());
  return error < 1e-3 ? 0 : 1;
}
