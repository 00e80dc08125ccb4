/* Matrix types that are not sparse rows, and the matrix that stands for the factors. */
#include "harness.h"
#include <petsc/private/matimpl.h>

/* The model matrix in dense storage, where most of its entries are zeros. */
static PetscErrorCode OpenDense(Partition partition, Case *c)
{
  PetscFunctionBeginUser;
  PetscCall(Open((Problem){.symmetry = GENERAL, .partition = partition}, c));
  PetscCall(MatConvert(c->A, MATDENSE, MAT_INPLACE_MATRIX, &c->A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With default options: one application gives what the twin's gives. */
static PetscErrorCode ExpectSameApplication(Case c)
{
  static Outcome ours, stock;

  PetscFunctionBeginUser;
  c.ksp       = KSPPREONLY;
  c.stock_ksp = true;
  PetscCall(Solve(c, false, &stock));
  PetscCall(Solve(c, true, &ours));
  EXPECT(stock.reason > 0, "The stock solve failed");
  PetscCall(ExpectSameOutcome(c, &ours, &stock));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ADenseMatrixIsFactoredCompletelyWithExchanges(void)
{
  Case     c = {.ksp = KSPGMRES, .pc = PCILU};
  PetscInt first, last;

  PetscFunctionBeginUser;
  PetscCall(OpenDense(UNEVEN, &c));
  PetscCall(ExpectSameApplication(c));
  PetscCall(MatGetOwnershipRange(c.A, &first, &last));
  PetscCall(MatSetValue(c.A, first, first, 0, INSERT_VALUES));
  PetscCall(MatAssemblyBegin(c.A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(c.A, MAT_FINAL_ASSEMBLY));
  PetscCall(ExpectSameApplication(c));
  PetscCall(ExpectTwins(c));
  c.transposed = true;
  PetscCall(ExpectSameApplication(c));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ASolverMayGoFromDenseToSparseAndBack(void)
{
  static Outcome outcome;
  Case           c = {.ksp = KSPGMRES, .pc = PCILU};
  PetscReal      residual;
  KSP            ksp;

  PetscFunctionBeginUser;
  PetscCall(OpenDense(FIRST_RANK_EMPTY, &c));
  PetscCall(MatConvert(c.A, MATAIJ, MAT_INITIAL_MATRIX, &c.P));
  PetscCall(CreateSolver(c, true, &ksp));
  for (int k = 0; k < 3; k++) {
    PetscCall(KSPSetOperators(ksp, c.A, k % 2 ? c.P : c.A));
    PetscCall(SolveWith(ksp, c, &outcome));
    PetscCall(RelativeResidual(c, outcome.x, &residual));
    EXPECT(outcome.reason > 0 && residual < 200 * TIGHT_RTOL, "Solve %d left a residual of %g", k, (double)residual);
    PetscCall(ExpectInView(ksp, k % 2 ? "0 levels of fill" : "factored completely on the host"));
    PetscCall(VecDestroy(&outcome.x));
  }
  PetscCall(DestroySolver(&ksp));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode GetFactors(KSP ksp, Mat *F)
{
  PC pc;

  PetscFunctionBeginUser;
  PetscCall(KSPSetUp(ksp));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(PCFactorGetMatrix(pc, F));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ASingularDenseMatrixFailsOnAllRanks(void)
{
  static Outcome outcome;
  Case           c = {.ksp = KSPGMRES, .pc = PCILU};
  MatFactorError error;
  PetscInt       rows, row;
  PetscReal      pivot;
  KSP            ksp;
  Mat            F;

  PetscFunctionBeginUser;
  PetscCall(OpenDense(EVEN, &c));
  PetscCall(CreateSolver(c, true, &ksp));
  PetscCall(GetFactors(ksp, &F));
  PetscCall(MatFactorGetError(F, &error));
  EXPECT(error == MAT_FACTOR_NOERROR, "Sound factors report error %d", (int)error);
  PetscCall(MatGetSize(c.A, &rows, NULL));
  const PetscInt last = rows - 1;
  for (PetscInt j = 0; world_rank == world_size - 1 && j < rows; j++)
    PetscCall(MatSetValue(c.A, last, j, 0, INSERT_VALUES));
  PetscCall(MatAssemblyBegin(c.A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(c.A, MAT_FINAL_ASSEMBLY));
  PetscCall(SolveWith(ksp, c, &outcome));
  PetscCall(MatFactorGetError(F, &error));
  PetscCall(MatFactorGetErrorZeroPivot(F, &pivot, &row));
  EXPECT(outcome.reason == KSP_DIVERGED_PC_FAILED && error == MAT_FACTOR_NUMERIC_ZEROPIVOT && row == last,
         "%s, with error %d in row %d", KSPConvergedReasons[outcome.reason], (int)error, (int)row);
  PetscCall(MatDuplicate(c.A, MAT_DO_NOT_COPY_VALUES, &c.P));
  PetscCall(MatMatSolve(F, c.A, c.P));
  PetscCall(VecDestroy(&outcome.x));
  PetscCall(DestroySolver(&ksp));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* TSIRK's matrix. */
static PetscErrorCode PointBlockJacobiTakesAKroneckerProduct(void)
{
  const PetscScalar S[] = {3, 1, 0.5, 4}, T[] = {1, 0.25, 0.125, 1};
  Case              c = {.ksp = KSPGMRES, .pc = PCPBJACOBI};
  Mat               A;

  PetscFunctionBeginUser;
  PetscCall(ProblemMatrix((Problem){.symmetry = GENERAL, .partition = UNEVEN}, &A));
  PetscCall(MatCreateKAIJ(A, 2, 2, S, T, &c.A));
  PetscCall(RandomVector(c.A, 1, &c.b));
  PetscCall(ExpectSameApplication(c));
  PetscCall(ExpectSolved(c, NULL));
  PetscCall(MatDestroy(&A));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* On one rank stock PETSc factors only the assembled matrix, so that is the oracle. */
static PetscErrorCode AMatrixHeldBySubdomainsIsFactored(void)
{
  static const char *const types[] = {PCILU, PCICC, PCPBJACOBI};
  static Outcome           ours, stock;
  Case                     c = {.ksp = KSPGMRES, .ours = "-kspgpu_exact"};

  PetscFunctionBeginUser;
  PetscCall(Open((Problem){.symmetry = SYMMETRIC, .partition = UNEVEN}, &c));
  FOR_EACH (t, types) {
    c.pc = types[t];
    PetscCall(Solve(c, false, &stock));
    PetscCall(MatConvert(c.A, MATIS, MAT_INITIAL_MATRIX, &c.P));
    PetscCall(Solve(c, true, &ours));
    PetscCall(ExpectSameOutcome(c, &ours, &stock));
    PetscCall(MatDestroy(&c.P));
  }
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FailOnTheFirstRank(Mat shell, const PetscScalar **inverses)
{
  Mat A;

  PetscFunctionBeginUser;
  PetscCall(MatShellGetContext(shell, &A));
  PetscCall(MatInvertBlockDiagonal(A, inverses));
  if (!world_rank) shell->factorerrortype = MAT_FACTOR_NUMERIC_ZEROPIVOT;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode AFailureToInvertBlocksIsPassedOn(void)
{
  static Outcome outcome;
  Case           c = {.ksp = KSPPREONLY, .stock_ksp = true, .pc = PCPBJACOBI};

  PetscFunctionBeginUser;
  PetscCall(Open((Problem){0}, &c));
  PetscCall(Hidden(c.A, &c.P));
  PetscCall(MatShellSetOperation(c.P, MATOP_INVERT_BLOCK_DIAGONAL, (void (*)(void))FailOnTheFirstRank));
  PetscCall(Solve(c, true, &outcome));
  EXPECT(outcome.reason == KSP_DIVERGED_PC_FAILED, "%s", KSPConvergedReasons[outcome.reason]);
  PetscCall(VecDestroy(&outcome.x));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode AConstantDiagonalIsFactoredUnshifted(void)
{
  static const char *const types[] = {PCILU, PCICC};
  Case                     c       = {.ksp = KSPPREONLY, .stock_ksp = true};

  PetscFunctionBeginUser;
  PetscCall(MatCreateConstantDiagonal(PETSC_COMM_SELF, 7, 7, 7, 7, -3, &c.A));
  PetscCall(RandomVector(c.A, 1, &c.b));
  FOR_EACH (t, types) {
    c.pc = types[t];
    PetscCall(ExpectSolved(c, NULL));
  }
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Pivots(Mat F, Vec b, Vec pivots)
{
  (void)b;
  return MatGetDiagonal(F, pivots);
}

static PetscErrorCode ExpectTheTwinsFactors(Case c)
{
  static PetscErrorCode (*const questions[])(Mat, Vec, Vec) = {MatSolve, MatSolveTranspose, Pivots};
  KSP     ksp[2];
  Mat     F[2];
  Vec     answer[2];
  MatInfo info[2];

  PetscFunctionBeginUser;
  for (int ours = 0; ours < 2; ours++) {
    PetscCall(CreateSolver(c, ours, &ksp[ours]));
    PetscCall(GetFactors(ksp[ours], &F[ours]));
    PetscCall(MatGetInfo(F[ours], MAT_GLOBAL_SUM, &info[ours]));
    PetscCall(VecDuplicate(c.b, &answer[ours]));
  }
  EXPECT(info[1].nz_used == info[0].nz_used, "%g nonzeros, but stock %g", info[1].nz_used, info[0].nz_used);
  FOR_EACH (q, questions) {
    for (int ours = 0; ours < 2; ours++) PetscCall(questions[q](F[ours], c.b, answer[ours]));
    PetscCall(ExpectClose(answer[1], answer[0], ROUNDING, c.pc));
  }
  for (int ours = 1; ours >= 0; ours--) {
    PetscCall(VecDestroy(&answer[ours]));
    PetscCall(DestroySolver(&ksp[ours]));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode TheFactorMatrixAnswersAsTheTwins(void)
{
  static const struct {
    const char *pc, *ours, *type;
    int         bs;
  } cases[] = {{PCILU, "", MATAIJ, 1},
               {PCILU, "", MATAIJ, 3},
               {PCILU, "-pc_gpu_trisolve host", MATAIJ, 2},
               {PCILU, "", MATDENSE, 1},
               {PCICC, "", MATAIJ, 1}};

  PetscFunctionBeginUser;
  FOR_EACH (k, cases) {
    Case c = {.ksp = KSPPREONLY, .stock_ksp = true, .pc = cases[k].pc, .ours = cases[k].ours};
    PetscCall(
      Open((Problem){.comm = PETSC_COMM_SELF, .bs = cases[k].bs, .symmetry = strcmp(c.pc, PCICC) ? GENERAL : SYMMETRIC},
           &c));
    PetscCall(MatConvert(c.A, cases[k].type, MAT_INPLACE_MATRIX, &c.A));
    PetscCall(ExpectTheTwinsFactors(c));
    PetscCall(Close(&c));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode TheFactorMatrixFollowsTheSetUpsAlone(void)
{
  static Outcome outcome;
  Case           small = {.ksp = KSPGMRES, .pc = PCILU}, c = {0};
  KSP            ksp;
  PC             pc;
  Mat            early = NULL, F;
  Vec            before, after;

  PetscFunctionBeginUser;
  PetscCall(Open((Problem){.nx = 3, .ny = 4}, &small));
  PetscCall(Open((Problem){0}, &c));
  PetscCall(CreateSolver(small, true, &ksp));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(PCFactorSetUpMatSolverType(pc));
  if (!world_rank) PetscCall(PCFactorGetMatrix(pc, &early));
  PetscCall(KSPSetOperators(ksp, c.A, c.A));
  PetscCall(SolveWith(ksp, c, &outcome));
  PetscCall(PCFactorGetMatrix(pc, &F));
  EXPECT(world_rank || F == early, "The matrix that the caller holds was replaced");
  PetscCall(MatCreateVecs(F, &before, &after));
  PetscCall(MatSolve(F, c.b, before));
  PetscCall(KSPSetType(ksp, KSPGMRES));
  PetscCall(MatScale(c.A, 2));
  PetscCall(MatSolve(F, c.b, after));
  PetscCall(ExpectClose(after, before, 0, "A solve with the old factors"));
  PetscCall(VecDestroy(&after));
  PetscCall(VecDestroy(&before));
  PetscCall(VecDestroy(&outcome.x));
  PetscCall(DestroySolver(&ksp));
  PetscCall(Close(&c));
  PetscCall(Close(&small));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode OldFactorsAreNotOfferedAtANewSize(void)
{
  Case large = {.ksp = KSPGMRES, .pc = PCILU}, small = {0};
  KSP  ksp;
  PC   pc;
  Mat  F;

  PetscFunctionBeginUser;
  PetscCall(Open((Problem){0}, &large));
  PetscCall(Open((Problem){.nx = 3, .ny = 4}, &small));
  PetscCall(CreateSolver(large, true, &ksp));
  PetscCall(GetFactors(ksp, &F));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(PCFactorSetUpMatSolverType(pc));
  PetscCall(MatGetDiagonal(F, large.b));
  PetscCall(PCFactorSetLevels(pc, 1));
  PetscCall(KSPSetOperators(ksp, small.A, small.A));
  PetscCall(PCFactorSetUpMatSolverType(pc));
  PetscCall(CatchErrors());
  PetscCall(ExpectCaught(MatGetDiagonal(F, small.b), "holds no factors"));
  PetscCall(PCSetUp(pc));
  PetscCall(MatGetDiagonal(F, small.b));
  PetscCall(DestroySolver(&ksp));
  PetscCall(Close(&small));
  PetscCall(Close(&large));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ColumnsMayBeSolvedInPlace(void)
{
  Case      c = {.ksp = KSPGMRES, .pc = PCILU};
  KSP       ksp;
  Mat       F, B, X;
  PetscInt  rows;
  PetscBool same;

  PetscFunctionBeginUser;
  PetscCall(Open((Problem){.symmetry = GENERAL}, &c));
  PetscCall(MatGetLocalSize(c.A, &rows, NULL));
  PetscCall(MatCreateDense(PETSC_COMM_WORLD, rows, PETSC_DECIDE, PETSC_DETERMINE, 3, NULL, &B));
  PetscCall(MatSetRandom(B, NULL));
  PetscCall(MatDuplicate(B, MAT_DO_NOT_COPY_VALUES, &X));
  PetscCall(CreateSolver(c, true, &ksp));
  PetscCall(GetFactors(ksp, &F));
  PetscCall(MatMatSolve(F, B, X));
  PetscCall(MatMatSolve(F, B, B));
  PetscCall(MatEqual(B, X, &same));
  EXPECT(same, "Solving in place gave another answer");
  PetscCall(DestroySolver(&ksp));
  PetscCall(MatDestroy(&X));
  PetscCall(MatDestroy(&B));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* In any order, the pivots of a triangular matrix are its diagonal. */
static PetscErrorCode PivotsComeInTheUsersRowsWhileTheFactorsLast(void)
{
  Case c = {.ksp = KSPGMRES, .pc = PCILU, .ours = "-pc_gpu_ordering color"};
  KSP  ksp;
  Mat  F;
  Vec  pivots;

  PetscFunctionBeginUser;
  PetscCall(OpenTransport(9, 8, 0, 0, 1, &c));
  PetscCall(VecShift(c.b, 3));
  PetscCall(MatDiagonalSet(c.A, c.b, INSERT_VALUES));
  PetscCall(VecDuplicate(c.b, &pivots));
  PetscCall(CreateSolver(c, true, &ksp));
  PetscCall(GetFactors(ksp, &F));
  PetscCall(MatGetDiagonal(F, pivots));
  PetscCall(ExpectClose(pivots, c.b, ROUNDING, "The pivots"));
  PetscCall(PetscObjectReference((PetscObject)F));
  PetscCall(DestroySolver(&ksp));
  PetscCall(CatchErrors());
  PetscCall(ExpectCaught(MatGetDiagonal(F, pivots), "holds no factors"));
  PetscCall(MatDestroy(&F));
  PetscCall(VecDestroy(&pivots));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestEntry type_tests[] = {TEST(ADenseMatrixIsFactoredCompletelyWithExchanges),
                                TEST(ASolverMayGoFromDenseToSparseAndBack),
                                TEST(ASingularDenseMatrixFailsOnAllRanks),
                                TEST(PointBlockJacobiTakesAKroneckerProduct),
                                TEST(AMatrixHeldBySubdomainsIsFactored),
                                TEST(AFailureToInvertBlocksIsPassedOn),
                                TEST(AConstantDiagonalIsFactoredUnshifted),
                                TEST(TheFactorMatrixAnswersAsTheTwins),
                                TEST(TheFactorMatrixFollowsTheSetUpsAlone),
                                TEST(OldFactorsAreNotOfferedAtANewSize),
                                TEST(ColumnsMayBeSolvedInPlace),
                                TEST(PivotsComeInTheUsersRowsWhileTheFactorsLast),
                                {0}};
