/* A solver's matrix on its preconditioner's storage. The oracle is the stock solver with the same preconditioner. */
#include "harness.h"

#define COLORED "-pc_gpu_ordering color "

static PetscErrorCode ExpectAsStockSolver(KSP ours, KSP stock, Case c)
{
  static Outcome got, wanted;

  PetscFunctionBeginUser;
  PetscCall(SolveWith(ours, c, &got));
  PetscCall(SolveWith(stock, c, &wanted));
  PetscCall(ExpectSameOutcome(c, &got, &wanted));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CreateBoth(Case c, KSP *ours, KSP *stock)
{
  PetscFunctionBeginUser;
  PetscCall(CreateSolver(c, true, ours));
  c.stock_ksp = true;
  PetscCall(CreateSolver(c, true, stock));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ExpectFolded(KSP ksp)
{
  const bool folds = IS_COMPLEX ? false : !IS_SINGLE && world_size == 1;

  return folds ? ExpectInView(ksp, "folded into the sweeps") : PETSC_SUCCESS;
}

static PetscErrorCode ExpectFoldedAsStock(Case c)
{
  KSP ours, stock;

  PetscFunctionBeginUser;
  c.ksp  = KSPCG;
  c.pc   = PCICC;
  c.ours = COLORED;
  PetscCall(CreateBoth(c, &ours, &stock));
  PetscCall(ExpectAsStockSolver(ours, stock, c));
  PetscCall(ExpectFolded(ours));
  PetscCall(DestroySolver(&stock));
  PetscCall(DestroySolver(&ours));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FoldedSweepsGiveStockIterates(void)
{
  static const char *const options[] = {"-ksp_norm_type preconditioned", "-ksp_norm_type unpreconditioned",
                                        "-ksp_norm_type natural -ksp_monitor_true_residual ascii:/dev/null",
                                        "-ksp_norm_type none -ksp_max_it 5", "-ksp_max_it 3"};

  PetscFunctionBeginUser;
  FOR_EACH (k, options) {
    Case c = {.options = options[k]};
    PetscCall(Open((Problem){.nx = 19, .ny = 13, .shortcuts = 200 * (int)k, .partition = UNEVEN}, &c));
    if (k % 2) PetscCall(RandomVector(c.A, 3, &c.guess));
    PetscCall(ExpectFoldedAsStock(c));
    PetscCall(Close(&c));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FoldedSweepsEndAsStockDoes(void)
{
  Case c = {0};

  PetscFunctionBeginUser;
  PetscCall(OpenTransport(20, 20, 1, 1, 0, &c));
  PetscCall(VecSet(c.b, 0));
  PetscCall(ExpectFoldedAsStock(c));
  /* Now indefinite, though its incomplete factors are not. */
  PetscCall(MatShift(c.A, -0.1));
  PetscCall(VecSet(c.b, 1));
  if (!IS_COMPLEX) PetscCall(ExpectFoldedAsStock(c));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* In a plain sum, p.Ap would be lost in the rounding of the inclusion's terms. */
static PetscErrorCode FoldedSweepsBearHighContrast(void)
{
  Case           c = {.ksp = KSPCG, .pc = PCICC, .ours = COLORED, .options = IS_SINGLE ? NULL : "-ksp_rtol 1e-8"};
  static Outcome outcome;
  PetscInt       its[2];

  PetscFunctionBeginUser;
  PetscCall(OpenTransport(40, 40, 1, 1, 0, &c));
  for (PetscInt e = 0; !world_rank && e < 2 * 400; e++) {
    const PetscScalar k = IS_SINGLE ? 10 : 1e12, spring[] = {k, -k, -k, k};
    const PetscInt    i = (10 + e / 40) * 40 + 10 + e / 2 % 20, ends[] = {i, i + (e % 2 ? 40 : 1)};
    PetscCall(MatSetValues(c.A, 2, ends, 2, ends, spring, ADD_VALUES));
  }
  PetscCall(MatAssemblyBegin(c.A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(c.A, MAT_FINAL_ASSEMBLY));
  for (int stock = 0; stock < 2; stock++) {
    c.stock_ksp = stock;
    PetscCall(Solve(c, true, &outcome));
    PetscCall(VecDestroy(&outcome.x));
    EXPECT(outcome.reason > 0, "It ended with %s", KSPConvergedReasons[outcome.reason]);
    its[stock] = outcome.its;
  }
  EXPECT(4 * its[0] <= 5 * its[1], "%d iterations, but stock %d", (int)its[0], (int)its[1]);
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Scaling the rows alone takes the symmetry that folded sweeps rely on, and the columns bring it back. */
static PetscErrorCode Change(Mat A, int step)
{
  Vec scale;

  PetscFunctionBeginUser;
  PetscCall(RandomVector(A, 5, &scale));
  PetscCall(VecAbs(scale));
  PetscCall(VecShift(scale, 10));
  PetscCall(step % 3 == 2 ? MatScale(A, 0.01) : MatDiagonalScale(A, step % 3 ? NULL : scale, step % 3 ? scale : NULL));
  PetscCall(VecDestroy(&scale));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode TheSolverKeepsItsOwnValues(void)
{
  static const Case cases[] = {
    {.ksp = KSPCG, .pc = PCICC, .ours = COLORED},
    {.ksp = KSPGMRES, .pc = "amg", .ours = "-pc_gpuamg_smoother chebyshev"},
    {.ksp = KSPGMRES, .pc = "amg", .ours = "-pc_gpuamg_smoother ilu -pc_gpuamg_full_precision"}};

  PetscFunctionBeginUser;
  FOR_EACH (n, cases) {
    Case c = cases[n];
    KSP  ours, stock;
    c.options = "-ksp_max_it 4";
    PetscCall(OpenTransport(21, 17, 1, 1, 0, &c));
    PetscCall(RandomVector(c.A, 2, &c.guess));
    PetscCall(CreateBoth(c, &ours, &stock));
    for (int step = 0; step < 7; step++) {
      const PetscBool reuse = step == 1 || step == 2 || step == 5 ? PETSC_TRUE : PETSC_FALSE;
      PetscCall(KSPSetReusePreconditioner(ours, reuse));
      PetscCall(KSPSetReusePreconditioner(stock, reuse));
      PetscCall(ExpectAsStockSolver(ours, stock, c));
      if (!n && step % 3 != 1) PetscCall(ExpectFolded(ours));
      PetscCall(Change(c.A, step));
    }
    PetscCall(DestroySolver(&stock));
    PetscCall(DestroySolver(&ours));
    PetscCall(Close(&c));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Once no solver of ours has it, gpuamg scales the values that the solver was sharing. */
static PetscErrorCode SharedValuesMayBeTakenBack(void)
{
  static Outcome outcome;
  Case           c = {.ksp = KSPGMRES, .pc = "amg", .ours = "-pc_gpuamg_smoother ilu -pc_gpuamg_full_precision"};
  KSP            ksp, other;
  PC             pc;
  Mat            P;
  PetscReal      residual;

  PetscFunctionBeginUser;
  PetscCall(Open((Problem){.nx = 19, .ny = 13}, &c));
  PetscCall(MatDuplicate(c.A, MAT_COPY_VALUES, &P));
  PetscCall(CreateSolver(c, true, &ksp));
  PetscCall(SolveWith(ksp, c, &outcome));
  PetscCall(VecDestroy(&outcome.x));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(KSPCreate(PETSC_COMM_WORLD, &other));
  PetscCall(KSPSetType(other, KSPGPUGMRES));
  PetscCall(KSPSetPC(other, pc));
  PetscCall(KSPDestroy(&other));
  PetscCall(KSPSetOperators(ksp, c.A, P));
  PetscCall(KSPSetOperators(ksp, c.A, c.A));
  PetscCall(PCSetUp(pc));
  PetscCall(SolveWith(ksp, c, &outcome));
  PetscCall(RelativeResidual(c, outcome.x, &residual));
  EXPECT(residual < 200 * TIGHT_RTOL, "The true residual is %g", (double)residual);
  PetscCall(VecDestroy(&outcome.x));
  PetscCall(DestroySolver(&ksp));
  PetscCall(MatDestroy(&P));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestEntry shared_tests[] = {TEST(FoldedSweepsBearHighContrast),  TEST(SharedValuesMayBeTakenBack),
                                  TEST(FoldedSweepsGiveStockIterates), TEST(FoldedSweepsEndAsStockDoes),
                                  TEST(TheSolverKeepsItsOwnValues),    {0}};
