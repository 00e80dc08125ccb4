/* Each preconditioner's action against its stock twin's, or against its definition where it has no twin. */
#include "harness.h"

typedef PetscErrorCode Application(PC, Vec, Vec);

static const int block_sizes[] = {1, 2, 3, 4, 5, 6, 7, 8, 11, 16};

static PetscErrorCode Applied(Case c, bool ours, Application *apply, Vec x, Vec *y)
{
  KSP ksp;
  PC  pc;

  PetscFunctionBeginUser;
  c.ksp       = KSPPREONLY;
  c.stock_ksp = true;
  PetscCall(CreateSolver(c, ours, &ksp));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(KSPSetUp(ksp));
  PetscCall(KSPSetUpOnBlocks(ksp));
  PetscCall(VecDuplicate(x, y));
  /* Twice, as one application must leave the work space ready for the next. */
  for (int pass = 0; pass < 2; pass++) PetscCall(apply(pc, x, *y));
  PetscCall(DestroySolver(&ksp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* `oracle` is the matrix that the stock side gets. */
static PetscErrorCode ExpectSameAction(Case c, Mat oracle, Application *apply, double tolerance)
{
  char     what[512];
  PetscInt bs;
  MatType  type;
  Vec      x, ours, stock;

  PetscFunctionBeginUser;
  PetscCall(MatGetBlockSize(c.A, &bs));
  PetscCall(MatGetType(c.A, &type));
  PetscCall(PetscSNPrintf(what, sizeof what, "%s %s %s on %s, bs %d%s", c.pc, c.options, c.ours, type, (int)bs,
                          apply == PCApply ? "" : ", not plain"));
  PetscCall(RandomVector(c.A, 3, &x));
  PetscCall(Applied(c, true, apply, x, &ours));
  c.A = oracle;
  PetscCall(Applied(c, false, apply, x, &stock));
  PetscCall(ExpectClose(ours, stock, tolerance, what));
  PetscCall(VecDestroy(&stock));
  PetscCall(VecDestroy(&ours));
  PetscCall(VecDestroy(&x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Stock AIJ is the oracle for all types: it has every operation, and PETSc's block ICC(2) differs from its scalar one.
 */
static PetscErrorCode CompareOn(Case c, Problem problem, bool transposed_too)
{
  Mat aij;

  PetscFunctionBeginUser;
  PetscCall(ProblemMatrix(problem, &c.A));
  problem.type = MATAIJ;
  PetscCall(ProblemMatrix(problem, &aij));
  PetscCall(ExpectSameAction(c, aij, PCApply, ROUNDING));
  if (transposed_too) PetscCall(ExpectSameAction(c, aij, PCApplyTranspose, ROUNDING));
  PetscCall(MatDestroy(&aij));
  PetscCall(MatDestroy(&c.A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FactorsMatchAtEachLevelAndBlockSize(void)
{
  static const char *const levels[] = {"-pc_factor_levels 0", "-pc_factor_levels 1", "-pc_factor_levels 2"};

  PetscFunctionBeginUser;
  FOR_EACH (b, block_sizes)
    FOR_EACH (k, levels) {
      Problem problem  = {.nx = 5, .ny = 4, .bs = block_sizes[b], .shortcuts = 4, .seed = (int)k, .type = MATBAIJ};
      Case    c        = {.pc = PCILU, .options = levels[k], .ours = "-kspgpu_exact"};
      problem.symmetry = k == 1 ? GENERAL : LOPSIDED;
      PetscCall(CompareOn(c, problem, true));
      c.pc             = PCICC;
      problem.symmetry = SYMMETRIC;
      problem.type     = k == 1 ? MATBAIJ : MATSBAIJ;
      PetscCall(CompareOn(c, problem, false));
    }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FactorsMatchInEachFormatAndSolver(void)
{
  static const char *const ways[]  = {"-kspgpu_format csr",
                                      "-kspgpu_format bsr",
                                      "-kspgpu_format sell",
                                      "-kspgpu_format hyb",
                                      "-pc_gpu_trisolve cusparse",
                                      "-pc_gpu_trisolve host",
                                      ""};
  static const char *const types[] = {MATAIJ, MATBAIJ};

  PetscFunctionBeginUser;
  PetscCall(PushOptions("-pc_gpu_ordering natural -kspgpu_gather no"));
  FOR_EACH (w, ways)
    FOR_EACH (t, types)
      for (int bs = 1; bs <= 3; bs += 2) {
        const Problem problem = {
          .nx = 31, .ny = 29, .bs = bs, .symmetry = GENERAL, .type = types[t], .shortcuts = 50, .hubs = 3};
        PetscCall(CompareOn((Case){.pc = PCILU, .options = "", .ours = ways[w]}, problem, true));
      }
  PetscCall(PopOptions());
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode IccReadsOnlyTheUpperTriangle(void)
{
  Case c = {.pc = PCICC, .options = "", .ours = "-kspgpu_exact"};

  PetscFunctionBeginUser;
  for (Symmetry symmetry = GENERAL; symmetry <= LOPSIDED; symmetry++) {
    PetscCall(ProblemMatrix((Problem){.symmetry = symmetry, .shortcuts = 30}, &c.A));
    PetscCall(MatShift(c.A, 5));
    PetscCall(ExpectSameAction(c, c.A, PCApply, ROUNDING));
    PetscCall(MatDestroy(&c.A));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PetscOrderingsAreHonoured(void)
{
  static const char *const orderings[] = {
    "-pc_factor_mat_ordering_type rcm", "-pc_factor_mat_ordering_type nd -pc_factor_levels 1",
    "-pc_factor_mat_ordering_type qmd", "-pc_factor_mat_ordering_type 1wd", "-pc_factor_mat_ordering_type natural"};

  PetscFunctionBeginUser;
  FOR_EACH (o, orderings) {
    Case c = {.pc = PCILU, .options = orderings[o], .ours = "-kspgpu_gather no"};
    PetscCall(CompareOn(c, (Problem){.symmetry = GENERAL, .shortcuts = 20}, true));
    PetscCall(ProblemMatrix((Problem){.symmetry = GENERAL, .bs = 2, .type = MATBAIJ}, &c.A));
    PetscCall(ExpectSameAction(c, c.A, PCApply, ROUNDING));
    PetscCall(MatDestroy(&c.A));
    c.pc = PCICC;
    PetscCall(CompareOn(c, (Problem){.symmetry = SYMMETRIC, .shortcuts = 20}, false));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Taking from the diagonal makes pivots negative, and a large zero pivot makes them all fail at first. */
static PetscErrorCode PetscShiftsAreHonoured(void)
{
  static const char *const shifts[] = {
    "-pc_factor_shift_type positive_definite",
    "-pc_factor_shift_type nonzero -pc_factor_shift_amount 0.01 -pc_factor_zeropivot 0.6",
    "-pc_factor_shift_type inblocks -pc_factor_shift_amount 3 -pc_factor_zeropivot 1"};
  static const char *const pcs[] = {PCICC, PCILU};

  PetscFunctionBeginUser;
  FOR_EACH (s, shifts)
    FOR_EACH (p, pcs) {
      Case c = {.pc = pcs[p], .options = shifts[s], .ours = "-kspgpu_exact -kspgpu_gather no"};
      PetscCall(ProblemMatrix((Problem){.symmetry = SYMMETRIC}, &c.A));
      PetscCall(MatShift(c.A, -1.25));
      PetscCall(ExpectSameAction(c, c.A, PCApply, 1e3 * ROUNDING));
      PetscCall(MatDestroy(&c.A));
    }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode JacobiMatchesInEachVariant(void)
{
  static const char *const variants[] = {
    "",
    "-pc_jacobi_abs",
    "-pc_jacobi_type rowmax",
    "-pc_jacobi_type rowsum",
    "-pc_jacobi_fixdiagonal 0",
#if PETSC_VERSION_GE(3, 21, 0)
    "-pc_jacobi_type rowl1",
    "-pc_jacobi_type rowl1 -pc_jacobi_rowl1_scale 0.3"
#endif
  };
  Case c = {.pc = PCJACOBI, .ours = ""};

  PetscFunctionBeginUser;
  PetscCall(ProblemMatrix((Problem){.symmetry = GENERAL}, &c.A));
  PetscCall(MatShift(c.A, -3));
  if (!world_rank) PetscCall(MatSetValue(c.A, 2, 2, 0, INSERT_VALUES));
  PetscCall(MatAssemblyBegin(c.A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(c.A, MAT_FINAL_ASSEMBLY));
  FOR_EACH (v, variants) {
    c.options = variants[v];
    PetscCall(ExpectSameAction(c, c.A, PCApply, ROUNDING));
  }
  c.options = "";
  PetscCall(ExpectSameAction(c, c.A, PCApplyTranspose, ROUNDING));
  PetscCall(ExpectSameAction(c, c.A, PCApplySymmetricLeft, ROUNDING));
  PetscCall(MatDestroy(&c.A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PointBlockJacobiMatchesAtEachBlockSize(void)
{
  PetscFunctionBeginUser;
  FOR_EACH (b, block_sizes) {
    const Problem problem = {
      .nx = 5, .ny = 4, .bs = block_sizes[b], .symmetry = GENERAL, .type = b % 2 ? MATBAIJ : MATAIJ};
    PetscCall(CompareOn((Case){.pc = PCPBJACOBI, .options = "", .ours = ""}, problem, true));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode RightAfterLeft(PC pc, Vec x, Vec y)
{
  Vec half;

  PetscFunctionBeginUser;
  PetscCall(VecDuplicate(x, &half));
  PetscCall(PCApplySymmetricLeft(pc, x, half));
  PetscCall(PCApplySymmetricRight(pc, half, y));
  PetscCall(VecDestroy(&half));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ByMatApply(PC pc, Vec x, Vec y)
{
  PetscInt n;
  Mat      X, Y;
  Vec      column;

  PetscFunctionBeginUser;
  PetscCall(VecGetLocalSize(x, &n));
  PetscCall(MatCreateDense(PETSC_COMM_WORLD, n, PETSC_DECIDE, PETSC_DETERMINE, 2, NULL, &X));
  PetscCall(MatSetRandom(X, NULL));
  PetscCall(MatDuplicate(X, MAT_DO_NOT_COPY_VALUES, &Y));
  PetscCall(MatDenseGetColumnVecWrite(X, 1, &column));
  PetscCall(VecCopy(x, column));
  PetscCall(MatDenseRestoreColumnVecWrite(X, 1, &column));
  int before, after;
  PetscCall(EventCount("PCApply", &before));
#if PETSC_VERSION_GE(3, 24, 0)
  PetscCall(PCMatApplyTranspose(pc, X, Y));
#endif
  PetscCall(PCMatApply(pc, X, Y));
  PetscCall(EventCount("PCApply", &after));
  EXPECT(after == before, "PCMatApply() fell back on PCApply()");
  PetscCall(MatGetColumnVector(Y, y, 1));
  PetscCall(MatDestroy(&Y));
  PetscCall(MatDestroy(&X));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode HalvesAndColumnsAgreeWithTheWhole(void)
{
  static const char *const  pcs[]    = {PCICC, PCILU, PCJACOBI, PCPBJACOBI};
  static const char *const  ways[]   = {"", "-pc_gpu_ordering color", "-pc_gpu_trisolve cusparse",
                                        "-pc_gpu_ordering color -pc_gpu_trisolve host"};
  static Application *const others[] = {RightAfterLeft, ByMatApply};

  PetscFunctionBeginUser;
  FOR_EACH (p, pcs)
    FOR_EACH (w, ways)
      for (int bs = 1; bs <= 3; bs += 2) {
        Case c = {.pc = pcs[p], .ours = ways[w]};
        Vec  x, whole, other;
        PetscCall(ProblemMatrix((Problem){.bs = bs}, &c.A));
        PetscCall(RandomVector(c.A, 3, &x));
        PetscCall(Applied(c, true, PCApply, x, &whole));
        FOR_EACH (o, others) {
          PetscCall(Applied(c, true, others[o], x, &other));
          PetscCall(ExpectClose(other, whole, ROUNDING, pcs[p]));
          PetscCall(VecDestroy(&other));
        }
        PetscCall(VecDestroy(&whole));
        PetscCall(VecDestroy(&x));
        c.options = "";
        c.ours    = "-pc_gpu_ordering natural";
        if (!p && !w && world_size == 1 && !IS_COMPLEX) {
          PetscCall(ExpectSameAction(c, c.A, PCApplySymmetricLeft, ROUNDING));
          PetscCall(ExpectSameAction(c, c.A, PCApplySymmetricRight, ROUNDING));
        }
        PetscCall(MatDestroy(&c.A));
      }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* In any order, ILU(0) is the M that equals A on A's pattern. DILU's equals it on the diagonal only. */
static PetscErrorCode ExpectAgreesWithA(Case c, bool diagonal_only, double tolerance)
{
  Mat       inverse, identity, M;
  KSP       ksp;
  PC        pc;
  PetscInt  n;
  PetscReal worst[2] = {0, 0}; /* on and off the diagonal */

  PetscFunctionBeginUser;
  c.ksp       = KSPPREONLY;
  c.stock_ksp = true;
  PetscCall(CreateSolver(c, true, &ksp));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(PCComputeOperator(pc, MATDENSE, &inverse));
  PetscCall(DestroySolver(&ksp));
  PetscCall(MatDuplicate(inverse, MAT_DO_NOT_COPY_VALUES, &identity));
  PetscCall(MatDuplicate(inverse, MAT_DO_NOT_COPY_VALUES, &M));
  PetscCall(MatShift(identity, 1));
  PetscCall(MatLUFactor(inverse, NULL, NULL, NULL));
  PetscCall(MatMatSolve(inverse, identity, M));
  PetscCall(MatGetSize(M, &n, NULL));
  for (PetscInt i = 0; i < n; i++) {
    const PetscScalar *value;
    const PetscInt    *column;
    PetscInt           length;
    PetscScalar        m;
    PetscCall(MatGetRow(c.A, i, &length, &column, &value));
    for (PetscInt k = 0; k < length; k++) {
      PetscCall(MatGetValues(M, 1, &i, 1, &column[k], &m));
      EXPECT(!PetscIsInfOrNanScalar(m), "%s: not finite", c.ours);
      worst[column[k] != i] = PetscMax(worst[column[k] != i], PetscAbsScalar(m - value[k]));
    }
    PetscCall(MatRestoreRow(c.A, i, &length, &column, &value));
  }
  EXPECT(worst[0] < tolerance && (worst[1] < tolerance) != diagonal_only,
         "%s: M is off by %g on the diagonal and %g beside it", c.ours, (double)worst[0], (double)worst[1]);
  PetscCall(MatDestroy(&M));
  PetscCall(MatDestroy(&identity));
  PetscCall(MatDestroy(&inverse));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ColoredAndDiagonalFactorsMeetTheirDefinitions(void)
{
  PetscFunctionBeginUser;
  for (int bs = 1; bs <= 2; bs++)
    for (int symmetric = 0; symmetric < 2; symmetric++) {
      Case c = {.pc = symmetric ? PCICC : PCILU};
      PetscCall(ProblemMatrix((Problem){.nx        = 6,
                                        .ny        = 5,
                                        .bs        = bs,
                                        .shortcuts = 40,
                                        .symmetry  = symmetric ? HERMITIAN : LOPSIDED,
                                        .comm      = PETSC_COMM_SELF},
                              &c.A));
      c.ours = "-pc_gpu_ordering color -pc_gpu_precision full";
      PetscCall(ExpectAgreesWithA(c, false, 100 * ROUNDING));
      c.ours = "-pc_gpu_ordering color -pc_gpu_precision single";
      PetscCall(ExpectAgreesWithA(c, false, IS_SINGLE ? 100 * ROUNDING : 1e-5));
      c.ours = "-pc_gpu_ordering color -pc_gpu_trisolve cusparse";
      PetscCall(ExpectAgreesWithA(c, false, 100 * ROUNDING));
      c.ours = "-pc_gpu_ordering natural -pc_gpu_diagonal_only";
      PetscCall(ExpectAgreesWithA(c, true, 100 * ROUNDING));
      PetscCall(MatDestroy(&c.A));
    }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PivotingCuresAZeroInsideABlock(void)
{
  Case c = {.pc = PCILU, .options = "", .ours = "-kspgpu_exact"};

  PetscFunctionBeginUser;
  PetscCall(ProblemMatrix((Problem){.bs = 3, .symmetry = GENERAL, .type = MATBAIJ}, &c.A));
  if (!world_rank) PetscCall(MatSetValue(c.A, 0, 0, 0, INSERT_VALUES));
  PetscCall(MatAssemblyBegin(c.A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(c.A, MAT_FINAL_ASSEMBLY));
  PetscCall(ExpectSameAction(c, c.A, PCApply, 1e3 * ROUNDING));
  PetscCall(MatDestroy(&c.A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestEntry preconditioner_tests[] = {TEST(FactorsMatchAtEachLevelAndBlockSize),
                                          TEST(FactorsMatchInEachFormatAndSolver),
                                          TEST(IccReadsOnlyTheUpperTriangle),
                                          TEST(PetscOrderingsAreHonoured),
                                          TEST(PetscShiftsAreHonoured),
                                          TEST(JacobiMatchesInEachVariant),
                                          TEST(PointBlockJacobiMatchesAtEachBlockSize),
                                          TEST(HalvesAndColumnsAgreeWithTheWhole),
                                          TEST(ColoredAndDiagonalFactorsMeetTheirDefinitions),
                                          TEST(PivotingCuresAZeroInsideABlock),
                                          {0}};
