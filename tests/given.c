/* Factors that the application supplies. */
#include "harness.h"

/* The lower or upper block triangle of A, with or without its diagonal blocks. */
static PetscErrorCode Triangle(Mat A, int side, bool with_diagonal, Mat *T)
{
  PetscInt n, bs;
  MatType  type;

  PetscFunctionBeginUser;
  PetscCall(MatGetSize(A, &n, NULL));
  PetscCall(MatGetBlockSize(A, &bs));
  PetscCall(MatGetType(A, &type));
  PetscCall(MatCreateSeqBAIJ(PETSC_COMM_SELF, bs, n, n, 20, NULL, T));
  for (PetscInt i = 0; i < n; i++) {
    const PetscScalar *value;
    const PetscInt    *column;
    PetscInt           length;
    PetscCall(MatGetRow(A, i, &length, &column, &value));
    for (PetscInt k = 0; k < length; k++) {
      const PetscInt offset = (column[k] / bs - i / bs) * side;
      if (offset > 0 || (!offset && with_diagonal))
        PetscCall(MatSetValue(*T, i, column[k], value[k] / (offset ? 4 : 2), INSERT_VALUES));
    }
    PetscCall(MatRestoreRow(A, i, &length, &column, &value));
  }
  PetscCall(MatAssemblyBegin(*T, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(*T, MAT_FINAL_ASSEMBLY));
  PetscCall(MatConvert(*T, type, MAT_INPLACE_MATRIX, T));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ExpectInverts(PC pc, Mat L, bool unit, Mat U)
{
  Vec x, Ux, LUx, back;

  PetscFunctionBeginUser;
  PetscCall(RandomVector(U, 5, &x));
  PetscCall(VecDuplicate(x, &Ux));
  PetscCall(VecDuplicate(x, &LUx));
  PetscCall(VecDuplicate(x, &back));
  PetscCall(MatMult(U, x, Ux));
  PetscCall(MatMult(L, Ux, LUx));
  if (unit) PetscCall(VecAXPY(LUx, 1, Ux));
  PetscCall(PCSetUp(pc));
  PetscCall(PCApply(pc, LUx, back));
  PetscCall(ExpectClose(back, x, 100 * ROUNDING, "(L U)^-1 L U x"));
  PetscCall(VecDestroy(&back));
  PetscCall(VecDestroy(&LUx));
  PetscCall(VecDestroy(&Ux));
  PetscCall(VecDestroy(&x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode GivenFactorsAreAppliedAsTheyStand(void)
{
  PetscFunctionBeginUser;
  for (int bs = 1; bs <= 3; bs += 2)
    for (int way = 0; way < 4; way++) {
      const bool unit = way % 2, chain = way / 2;
      Mat        A, L, U;
      PC         pc;
      PetscCall(ProblemMatrix((Problem){.nx       = chain ? 300 : 0,
                                        .ny       = chain,
                                        .bs       = bs,
                                        .type     = bs > 1 ? MATBAIJ : MATAIJ,
                                        .symmetry = chain ? GENERAL : LOPSIDED,
                                        .comm     = PETSC_COMM_SELF},
                              &A));
      PetscCall(Triangle(A, -1, !unit, &L));
      PetscCall(Triangle(A, 1, true, &U));
      PetscCall(PCCreate(PETSC_COMM_SELF, &pc));
      PetscCall(PCSetType(pc, PCGPUILU));
      PetscCall(PCSetOperators(pc, A, A));
      PetscCall(PCGPUSetFactors(pc, L, U));
      PetscCall(ExpectInverts(pc, L, unit, U));
      PetscCall(MatScale(U, 3));
      PetscCall(PCGPUSetFactors(pc, L, U));
      PetscCall(ExpectInverts(pc, L, unit, U));
      PetscCall(PCGPUSetFactors(pc, A, U));
      PetscCall(CatchErrors());
      PetscCall(MatScale(A, 2));
      PetscCall(ExpectCaught(PCSetUp(pc), "above the diagonal"));
      PetscCall(PCDestroy(&pc));
      PetscCall(MatDestroy(&U));
      PetscCall(MatDestroy(&L));
      PetscCall(MatDestroy(&A));
    }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode AFailureEndsWithTheFactorsThatCausedIt(void)
{
  static Outcome outcome;
  Case           c = {.ksp = KSPGMRES, .pc = PCILU, .stock_ksp = true};
  Mat            L, U;
  KSP            ksp;
  PC             pc;

  PetscFunctionBeginUser;
  PetscCall(Open((Problem){.comm = PETSC_COMM_SELF}, &c));
  PetscCall(Triangle(c.A, -1, true, &L));
  PetscCall(Triangle(c.A, 1, true, &U));
  PetscCall(CreateSolver(c, true, &ksp));
  PetscCall(KSPGetPC(ksp, &pc));
  for (int pivot = 0; pivot < 2; pivot++) {
    PetscCall(MatSetValue(U, 3, 3, pivot, INSERT_VALUES));
    PetscCall(MatAssemblyBegin(U, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(U, MAT_FINAL_ASSEMBLY));
    PetscCall(PCGPUSetFactors(pc, L, U));
    PetscCall(SolveWith(ksp, c, &outcome));
    PetscCall(VecDestroy(&outcome.x));
    EXPECT((outcome.reason > 0) == pivot, "A pivot of %d gave %s", pivot, KSPConvergedReasons[outcome.reason]);
  }
  PetscCall(DestroySolver(&ksp));
  PetscCall(MatDestroy(&U));
  PetscCall(MatDestroy(&L));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestEntry given_tests[] = {
  TEST(GivenFactorsAreAppliedAsTheyStand), TEST(AFailureEndsWithTheFactorsThatCausedIt), {0}};
