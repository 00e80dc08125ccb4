/* A coloured order is chosen from a model, which a matrix can defeat. If the solve then breaks down, stalls, runs out
   of iterations or ends on a false convergence, it starts again from the guess in natural order, as stock PETSc would
   have. If that does better, the natural order stays for the matrix's pattern. If not, colours come back, and the same
   failure is not tried again until the values have changed or more iterations are allowed. */
#include "ksp/solver.h"

static PetscErrorCode FindPatience(Solver *s, bool *checks_residual)
{
  PetscFunctionBegin;
  s->patience    = 0;
  s->may_retreat = *checks_residual = false;
  if (!s->M || !s->M->retreat || s->ksp->pc->reusepreconditioner || s->ksp->normtype == KSP_NORM_NONE)
    PetscFunctionReturn(PETSC_SUCCESS);
  int any[] = {s->M->patience, s->M->patience && !s->M->no_worse};
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, any, 2, MPI_INT, MPI_MAX, s->comm));
  s->may_retreat = any[0];
  if (any[1] || s->ksp->max_it > s->tried.max_it) s->patience = any[0];
  *checks_residual = s->patience || (s->may_retreat && !s->tried.false_convergence);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode RetreatKeepGuess(Solver *s)
{
  PetscFunctionBegin;
  if (!s->may_retreat || s->ksp->guess_zero || s->guess) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(VecDuplicate(s->ksp->vec_sol, &s->guess));
  PetscCall(VecCopy(s->ksp->vec_sol, s->guess));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* |b - A x| / |b| */
static PetscErrorCode TrueResidual(Solver *s, PetscReal *relative)
{
  const int rows    = s->space.rows;
  Program  *program = &s->other;
  Scalar   *x, *sums;
  Scalar    norm2[2];

  PetscFunctionBegin;
  SCRATCH(scratch, s->place.exec);
  PetscCall(DeviceNew(&scratch, rows, &x));
  PetscCall(DeviceNew(&scratch, 2, &sums));
  PetscCall(ProgramBegin(program, s->place.exec, NULL));
  PetscCall(s->method->solution(s, program, x));
  PetscCall(AddA(s, program, false, (Apply){.v = {.in = x, .out = s->between}}));
  PetscCall(AddDiagonal(
    program, rows, NULL, 1,
    (Apply){.v = {.update = {.base = s->b, .term = {MINUS(NULL, s->between)}}, .in = x}, .in_norm2 = sums}));
  PetscCall(AddOutputSums(program, rows, (Apply){.v = {.out = s->b}, .out_norm2 = sums + 1}));
  PetscCall(AddScalarStep(s, program, SCALAR_NOTHING));
  PetscCall(ProgramRun(program));
  PetscCall(SolverFetch(s, norm2, sums, sizeof norm2));
  *relative = IsZero(norm2[1]) ? 0 : Sqrt(REAL_PART(norm2[0]) / REAL_PART(norm2[1]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Not so for bad input, which shows at once, for an indefinite matrix, or for a tolerance that no solver could meet. */
static bool OrderMayBeAtFault(const Solver *s)
{
  const KSP  ksp      = s->ksp;
  const bool ordinary = ksp->converged == KSPConvergedDefault;

  switch (ksp->reason) {
  case KSP_DIVERGED_ITS: return !ordinary || ksp->ttol >= PETSC_MACHINE_EPSILON * ksp->rnorm0;
  case KSP_DIVERGED_NANORINF: return ksp->its > 1;
  case KSP_DIVERGED_DTOL:
  case KSP_DIVERGED_BREAKDOWN:
  case KSP_DIVERGED_BREAKDOWN_BICG:
  case KSP_DIVERGED_INDEFINITE_PC: return true;
  default: return false;
  }
}

/* A poor preconditioner can shrink the preconditioned norm, or the recurrence's, while the true residual stays. */
static PetscErrorCode FindFalseConvergence(Solver *s, PetscReal *residual)
{
  const KSP ksp = s->ksp;

  PetscFunctionBegin;
  *residual = 0;
  if (s->method->always_converges || ksp->reason != KSP_CONVERGED_RTOL || !ksp->its) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(TrueResidual(s, residual));
  const PetscReal slack = ksp->normtype == KSP_NORM_UNPRECONDITIONED ? 10 : 1000;
  if (*residual <= PetscMax(slack * ksp->rtol, 10 * PETSC_SQRT_MACHINE_EPSILON)) *residual = 0;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode SecondAttempt(Solver *s, PetscReal false_residual)
{
  KSP                   ksp = s->ksp;
  const Preconditioner *M   = s->M;

  PetscReal residual = 0;

  PetscFunctionBegin;
  PetscCall(PetscInfo(ksp,
                      "%s after %" PetscInt_FMT " iterations in a coloured order; starting again in the natural one\n",
                      ksp->reason > 0 ? "False convergence" : KSPConvergedReasons[ksp->reason], ksp->its));
  s->patience                = 0;
  s->may_retreat             = false;
  s->tried.max_it            = ksp->max_it;
  s->tried.false_convergence = false_residual != 0;
  PetscCall(M->retreat(ksp->pc, PETSC_TRUE));
  PetscCall(StepsPrepare(s));
  PetscCall(SolverAttempt(s));
  if (ksp->reason > 0 && false_residual != 0) PetscCall(TrueResidual(s, &residual));
  PetscCall(SolverStoreSolution(s, ksp->vec_sol));
  const bool no_better = ksp->reason < 0 ? ksp->reason != KSP_DIVERGED_NANORINF : 10 * residual > false_residual;
  if (no_better) PetscCall(M->retreat(ksp->pc, PETSC_FALSE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode SolveWithRetreat(Solver *s)
{
  KSP          ksp            = s->ksp;
  const size_t history        = (size_t)ksp->res_hist_len;
  PetscReal    false_residual = 0;
  bool         checks_residual;

  PetscFunctionBegin;
  PetscCall(VecDestroy(&s->guess));
  PetscCall(StepsPrepare(s));
  PetscCall(FindPatience(s, &checks_residual));
  PetscCall(SolverAttempt(s));
  if (checks_residual) PetscCall(FindFalseConvergence(s, &false_residual));
  if (false_residual != 0 || (s->patience && OrderMayBeAtFault(s))) {
    ksp->res_hist_len = history;
    PetscCall(SecondAttempt(s, false_residual));
  } else PetscCall(SolverStoreSolution(s, ksp->vec_sol));
  PetscFunctionReturn(PETSC_SUCCESS);
}
