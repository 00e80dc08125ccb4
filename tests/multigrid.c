/* gpuamg as its users meet it. It has no stock twin, so it is held to iteration counts that one level cannot reach. */
#include "harness.h"

/* Keeps the tests' small levels spread over the ranks. */
#define SPREAD "-pc_gpuamg_direct_limit 30 -pc_gpuamg_replicate_limit 60 "

static PetscErrorCode ExpectWithin(Case c, PetscInt most, const char *what)
{
  PetscInt its;

  PetscFunctionBeginUser;
  c.pc = "amg";
  if (!c.ours) c.ours = SPREAD;
  PetscCall(ExpectSolved(c, &its));
  EXPECT(its <= most, "%s: %s took %d iterations", what, c.ksp, (int)its);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode TheCycleIsHermitianAndPositive(void)
{
  static const char *const ways[] = {"", "-pc_gpuamg_steps 3", "-pc_gpuamg_smoother ilu",
                                     "-pc_gpuamg_smoother ilu -pc_gpuamg_steps 2"};
  PetscScalar              xMy, yMx, xMx;
  Vec                      x, Mx, My;
  KSP                      ksp;
  PC                       pc;

  PetscFunctionBeginUser;
  FOR_EACH (w, ways)
    for (int full = 0; full < 2; full++) {
      Case c = {.ksp       = KSPPREONLY,
                .pc        = "amg",
                .stock_ksp = true,
                .options   = ways[w],
                .ours      = full ? SPREAD "-pc_gpuamg_full_precision" : SPREAD};
      PetscCall(Open((Problem){.nx = 24, .ny = 20, .bs = 1 + 2 * (int)(w % 2), .hubs = full}, &c));
      PetscCall(RandomVector(c.A, 7, &x));
      PetscCall(MatCreateVecs(c.A, &Mx, &My));
      PetscCall(CreateSolver(c, true, &ksp));
      PetscCall(KSPGetPC(ksp, &pc));
      PetscCall(PCApply(pc, x, Mx));
      PetscCall(PCApply(pc, c.b, My));
      PetscCall(VecDot(Mx, c.b, &yMx));
      PetscCall(VecDot(x, My, &xMy));
      PetscCall(VecDot(Mx, x, &xMx));
      EXPECT(PetscRealPart(xMx) > 0 &&
               PetscAbsScalar(xMy - yMx) <= (full || IS_SINGLE ? ROUNDING : 1e-6) * PetscRealPart(xMx),
             "With '%s' the cycle is off by %g in %g", ways[w], (double)PetscAbsScalar(xMy - yMx),
             (double)PetscRealPart(xMx));
      PetscCall(PCApplyTranspose(pc, c.b, My));
      PetscCall(VecTDot(Mx, c.b, &yMx));
      PetscCall(VecTDot(x, My, &xMy));
      EXPECT(PetscAbsScalar(xMy - yMx) <= (IS_SINGLE ? ROUNDING : 1e-6) * PetscRealPart(xMx),
             "The transpose is not one");
      PetscCall(DestroySolver(&ksp));
      PetscCall(VecDestroy(&My));
      PetscCall(VecDestroy(&Mx));
      PetscCall(VecDestroy(&x));
      PetscCall(Close(&c));
    }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode EveryMethodConvergesFast(void)
{
  Case c = {0};

  PetscFunctionBeginUser;
  PetscCall(OpenTransport(50, 40, 1, 1, 0, &c));
  FOR_EACH (m, methods) {
    c.ksp       = methods[m];
    c.stock_ksp = m == 4;
    PetscCall(ExpectWithin(c, 30, "Poisson"));
  }
  c.ours = "";
  PetscCall(ExpectWithin(c, 30, "Poisson, by default"));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode AnisotropyAndWindAreHandled(void)
{
  static const struct {
    PetscReal   along_x, wind;
    const char *ksp;
  } flows[] = {{1e4, 0, KSPCG}, {1, 0.5, KSPBCGS}, {1, 1000, KSPBCGS}, {1, 10, KSPGMRES}};

  PetscFunctionBeginUser;
  FOR_EACH (k, flows) {
    Case c = {.ksp = flows[k].ksp};
    PetscCall(OpenTransport(50, 40, flows[k].along_x, 1, flows[k].wind, &c));
    PetscCall(ExpectWithin(c, 35, "Transport"));
    PetscCall(Close(&c));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode NeumannAndDirichletProblemsOfHighContrastAreHandled(void)
{
  Case c = {.ksp = KSPCG, .options = IS_SINGLE ? "-ksp_rtol 1e-3" : "-ksp_rtol 1e-8 -ksp_norm_type unpreconditioned"};
  PetscInt     edge[50];
  MatNullSpace constants;

  PetscFunctionBeginUser;
  PetscCall(NeumannMatrix(50, 40, IS_SINGLE ? 1 : 5, &c.A));
  PetscCall(RandomVector(c.A, 1, &c.b));
  PetscCall(MatNullSpaceCreate(PETSC_COMM_WORLD, PETSC_TRUE, 0, NULL, &constants));
  PetscCall(MatNullSpaceRemove(constants, c.b));
  PetscCall(MatSetNullSpace(c.A, constants));
  PetscCall(MatNullSpaceDestroy(&constants));
  PetscCall(ExpectWithin(c, 45, "Neumann"));

  /* Clearing rows alone leaves the matrix unsymmetric, but not on vectors that are zero there. */
  PetscCall(MatSetNullSpace(c.A, NULL));
  FOR_EACH (i, edge) {
    edge[i] = (PetscInt)i;
    PetscCall(VecSetValue(c.b, edge[i], 0, INSERT_VALUES));
  }
  PetscCall(VecAssemblyBegin(c.b));
  PetscCall(VecAssemblyEnd(c.b));
  PetscCall(MatZeroRows(c.A, world_rank ? 0 : 50, edge, 1, NULL, NULL));
  PetscCall(ExpectWithin(c, 45, "Dirichlet"));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The left null vector spans many decades, so the order of the pivots decides whether the null one shows. */
static PetscErrorCode ASingularFlowIsSolved(void)
{
  static const int sides[] = {10, 20, 60};
  Vec              x, sum;

  PetscFunctionBeginUser;
  FOR_EACH (s, sides) {
    Case c = {.ksp = KSPGMRES, .pc = "amg"};
    PetscCall(TransportMatrix(sides[s], sides[s], 1, 1, 10, &c.A));
    PetscCall(MatCreateVecs(c.A, &sum, &c.b));
    PetscCall(MatGetRowSum(c.A, sum));
    PetscCall(VecScale(sum, -1));
    PetscCall(MatDiagonalSet(c.A, sum, ADD_VALUES));
    PetscCall(RandomVector(c.A, 1, &x));
    PetscCall(MatMult(c.A, x, c.b));
    PetscCall(ExpectSolved(c, NULL));
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&sum));
    PetscCall(Close(&c));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode AHubFillsNothingIn(void)
{
  Case c = {.ksp = KSPCG, .pc = "amg", .ours = SPREAD};
  KSP  ksp;

  PetscFunctionBeginUser;
  PetscCall(Open((Problem){.nx = 50, .ny = 40, .hubs = 1}, &c));
  PetscCall(ExpectWithin(c, 25, "A hub"));
  PetscCall(CreateSolver(c, true, &ksp));
  PetscCall(KSPSetUp(ksp));
  PetscCall(ExpectInView(ksp, "level 0: 2000 rows, 11152 nonzeros, smoothed aggregation"));
  PetscCall(DestroySolver(&ksp));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static Vec positions;

static PetscErrorCode GiveCoordinates(KSP ksp)
{
  const PetscScalar *entry;
  PetscReal         *coordinate;
  PetscInt           n;
  PC                 pc;

  PetscFunctionBeginUser;
  PetscCall(VecGetLocalSize(positions, &n));
  PetscCall(PetscMalloc1(n, &coordinate));
  PetscCall(VecGetArrayRead(positions, &entry));
  for (PetscInt i = 0; i < n; i++) coordinate[i] = PetscRealPart(entry[i]);
  PetscCall(VecRestoreArrayRead(positions, &entry));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(PCSetCoordinates(pc, 2, n / 2, coordinate));
  PetscCall(PetscFree(coordinate));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode RigidMotionsSaveIterations(void)
{
  Case         c = {.ksp = KSPCG, .pc = "amg", .ours = SPREAD, .options = "-ksp_norm_type unpreconditioned"};
  MatNullSpace rigid;
  PetscInt     without;

  PetscFunctionBeginUser;
  PetscCall(TrussMatrix(IS_SINGLE ? 20 : 36, true, &c.A, &positions));
  PetscCall(RandomVector(c.A, 1, &c.b));
  PetscCall(ExpectSolved(c, &without));
  c.customize = GiveCoordinates;
  PetscCall(ExpectWithin(c, 4 * without / 5, "With coordinates"));
  c.customize = NULL;
  PetscCall(MatNullSpaceCreateRigidBody(positions, &rigid));
  PetscCall(MatSetNearNullSpace(c.A, rigid));
  PetscCall(MatNullSpaceDestroy(&rigid));
  PetscCall(ExpectWithin(c, 4 * without / 5, "With a near null space"));
  PetscCall(VecDestroy(&positions));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode IrregularMatricesAreSolved(void)
{
  static const Problem problems[] = {{.nx = 25, .hubs = 3, .shortcuts = 900, .partition = FIRST_RANK_EMPTY},
                                     {.bs = 4, .type = MATBAIJ, .symmetry = GENERAL, .partition = UNEVEN},
                                     {.bs = 2, .type = MATSBAIJ, .symmetry = SYMMETRIC},
                                     {.nx = 30, .symmetry = LOPSIDED, .shortcuts = 80, .partition = LAST_RANK_ONE_ROW},
                                     {.nx = 3, .ny = 3, .bs = 11, .symmetry = GENERAL},
                                     {.nx = 1, .ny = 1}};

  PetscFunctionBeginUser;
  FOR_EACH (p, problems) {
    Case c = {.ksp = KSPGMRES};
    PetscCall(Open(problems[p], &c));
    PetscCall(ExpectWithin(c, 45, "An irregular matrix"));
    PetscCall(Close(&c));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ExpectSetUps(KSP ksp, Case c, int coarsenings, int refreshes)
{
  static Outcome outcome;
  PetscReal      residual;
  int            before[2], after[2];

  PetscFunctionBeginUser;
  PetscCall(EventCount("GPUAMGCoarsen", &before[0]));
  PetscCall(EventCount("GPUAMGNumeric", &before[1]));
  PetscCall(SolveWith(ksp, c, &outcome));
  PetscCall(EventCount("GPUAMGCoarsen", &after[0]));
  PetscCall(EventCount("GPUAMGNumeric", &after[1]));
  PetscCall(RelativeResidual(c, outcome.x, &residual));
  PetscCall(VecDestroy(&outcome.x));
  EXPECT(outcome.its < 35 && residual < 1000 * TIGHT_RTOL, "%d iterations left %g", (int)outcome.its, (double)residual);
  EXPECT(after[0] - before[0] == coarsenings && after[1] - before[1] == refreshes,
         "It coarsened %d times and refreshed %d times", after[0] - before[0], after[1] - before[1]);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* In some releases MatAXPY() alone does not tell preconditioners that a parallel matrix has changed. */
static PetscErrorCode AddDiffusion(Mat A, PetscReal along_x, PetscReal along_y)
{
  Mat more;

  PetscFunctionBeginUser;
  PetscCall(TransportMatrix(40, 30, along_x, along_y, 0, &more));
  PetscCall(MatAXPY(A, 1, more, SAME_NONZERO_PATTERN));
  PetscCall(MatDestroy(&more));
  PetscCall(MatAssemblyBegin(A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(A, MAT_FINAL_ASSEMBLY));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode AggregatesLastUntilTheCouplingsMove(void)
{
  Case c = {.ksp = KSPCG, .pc = "amg", .ours = SPREAD};
  KSP  ksp;

  PetscFunctionBeginUser;
  PetscCall(OpenTransport(40, 30, 1, 1, 0, &c));
  PetscCall(CreateSolver(c, true, &ksp));
  PetscCall(ExpectSetUps(ksp, c, 1, 0));
  PetscCall(ExpectSetUps(ksp, c, 0, 0));
  PetscCall(AddDiffusion(c.A, 1, 0.2));
  PetscCall(ExpectSetUps(ksp, c, 0, 1));
  PetscCall(AddDiffusion(c.A, 1000, 1));
  PetscCall(ExpectSetUps(ksp, c, 1, 0));
  PetscCall(KSPSetReusePreconditioner(ksp, PETSC_TRUE));
  PetscCall(MatScale(c.A, 3));
  PetscCall(ExpectSetUps(ksp, c, 0, 0));
  PetscCall(DestroySolver(&ksp));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode AggregatesOfAFlowLastToo(void)
{
  Case c = {.ksp = KSPGMRES, .pc = "amg", .ours = SPREAD};
  KSP  ksp;

  PetscFunctionBeginUser;
  PetscCall(OpenTransport(40, 30, 1, 1, 1, &c));
  PetscCall(CreateSolver(c, true, &ksp));
  PetscCall(ExpectSetUps(ksp, c, 1, 0));
  PetscCall(AddDiffusion(c.A, 0.1, 0.1));
  PetscCall(ExpectSetUps(ksp, c, 0, 1));
  PetscCall(DestroySolver(&ksp));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode AMatrixThatWillNotCoarsenIsOnlySmoothed(void)
{
  Case c = {.ksp = KSPCG, .pc = "amg", .ours = SPREAD};
  KSP  ksp;

  PetscFunctionBeginUser;
  PetscCall(Open((Problem){.nx = 30}, &c));
  PetscCall(MatShift(c.A, 1e4));
  PetscCall(CreateSolver(c, true, &ksp));
  PetscCall(ExpectSetUps(ksp, c, 1, 0));
  PetscCall(ExpectInView(ksp, "nonzeros, does not coarsen, chebyshev"));
  PetscCall(ExpectInView(ksp, "operator complexity: 1.00"));
  PetscCall(DestroySolver(&ksp));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A PETSc built for debugging refuses to put a NaN in a matrix. */
#if !defined(PETSC_USE_DEBUG)
static PetscErrorCode ANanEndsTheSolve(void)
{
  static Outcome outcome;
  Case           c = {.ksp = KSPCG, .pc = "amg", .ours = SPREAD};

  PetscFunctionBeginUser;
  PetscCall(Open((Problem){.nx = 30}, &c));
  PetscCall(MatSetValue(c.A, 3, 4, NAN, INSERT_VALUES));
  PetscCall(MatAssemblyBegin(c.A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(c.A, MAT_FINAL_ASSEMBLY));
  PetscCall(Solve(c, true, &outcome));
  PetscCall(VecDestroy(&outcome.x));
  EXPECT(outcome.reason == KSP_DIVERGED_NANORINF, "A NaN gave %s", KSPConvergedReasons[outcome.reason]);
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}
#endif

const TestEntry multigrid_tests[] = {TEST(TheCycleIsHermitianAndPositive),
                                     TEST(EveryMethodConvergesFast),
                                     TEST(AnisotropyAndWindAreHandled),
                                     TEST(NeumannAndDirichletProblemsOfHighContrastAreHandled),
                                     TEST(ASingularFlowIsSolved),
                                     TEST(AHubFillsNothingIn),
                                     TEST(RigidMotionsSaveIterations),
                                     TEST(IrregularMatricesAreSolved),
                                     TEST(AggregatesLastUntilTheCouplingsMove),
                                     TEST(AggregatesOfAFlowLastToo),
                                     TEST(AMatrixThatWillNotCoarsenIsOnlySmoothed),
#if !defined(PETSC_USE_DEBUG)
                                     TEST(ANanEndsTheSolve),
#endif
                                     {0}};
