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
  const bool folds = !IS_COMPLEX && !IS_SINGLE && world_size == 1;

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
  PetscCall(TransportMatrix(20, 20, 1, 1, 0, &c.A));
  PetscCall(MatCreateVecs(c.A, NULL, &c.b));
  PetscCall(VecSet(c.b, 0));
  PetscCall(ExpectFoldedAsStock(c));
  /* Now indefinite, though its incomplete factors are not. */
  PetscCall(MatShift(c.A, -0.1));
  PetscCall(VecSet(c.b, 1));
  if (!IS_COMPLEX) PetscCall(ExpectFoldedAsStock(c));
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
    PetscCall(TransportMatrix(21, 17, 1, 1, 0, &c.A));
    PetscCall(RandomVector(c.A, 1, &c.b));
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

const TestEntry shared_tests[] = {
  TEST(FoldedSweepsGiveStockIterates), TEST(FoldedSweepsEndAsStockDoes), TEST(TheSolverKeepsItsOwnValues), {0}};
