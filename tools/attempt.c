/* Runs one solver, times it, and judges its answer. */
#include "solve.h"

/* How far rounding may take the true residual above the one that the method tracks. */
static const PetscReal slack = 10;

typedef struct {
  double    began, due;
  PetscReal first_norm;
  bool      shown;
} Progress;

static const double progress_interval = 0.25;

static PetscErrorCode ShowProgress(KSP ksp, PetscInt iteration, PetscReal norm, void *context)
{
  Progress    *p   = context;
  const double now = MPI_Wtime();

  PetscFunctionBeginUser;
  (void)ksp;
  if (!iteration) p->first_norm = norm > 0 ? norm : 1;
  if (now < p->due) PetscFunctionReturn(PETSC_SUCCESS);
  p->due   = now + progress_interval;
  p->shown = true;
  PetscCall(PetscFPrintf(PETSC_COMM_SELF, PETSC_STDERR, "iteration %" PetscInt_FMT ", residual %.1e, %.0f s\033[K\r",
                         iteration, (double)(norm / p->first_norm), now - p->began));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The time when the last rank gets here. */
static PetscErrorCode Clock(double *now)
{
  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Barrier(PETSC_COMM_WORLD));
  *now = MPI_Wtime();
  PetscCallMPI(MPI_Bcast(now, 1, MPI_DOUBLE, 0, PETSC_COMM_WORLD));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* |v|, scaled on the way so that no square underflows or overflows. Overwrites v. */
static PetscErrorCode Norm(Vec v, PetscReal *norm)
{
  PetscReal largest;

  PetscFunctionBeginUser;
  PetscCall(VecNorm(v, NORM_INFINITY, &largest));
  const PetscReal scale = PetscClipInterval(largest, 1 / PetscSqrtReal(PETSC_MAX_REAL), PETSC_MAX_REAL);
  PetscCall(VecScale(v, 1 / scale));
  PetscCall(VecNorm(v, NORM_2, norm));
  *norm *= scale;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* |v - exact|, and that over |exact| unless it is 0. Overwrites v. */
static PetscErrorCode Distance(Vec v, Vec exact, PetscReal *absolute, PetscReal *relative)
{
  PetscReal size;

  PetscFunctionBeginUser;
  PetscCall(VecAXPY(v, -1, exact));
  PetscCall(Norm(v, absolute));
  PetscCall(VecCopy(exact, v));
  PetscCall(Norm(v, &size));
  *relative = size > 0 ? *absolute / size : *absolute;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Judge(const System *system, KSP ksp, Outcome *outcome)
{
  PetscReal rtol, atol = 0, absolute;
  Vec       work;

  PetscFunctionBeginUser;
  PetscCall(KSPGetConvergedReason(ksp, &outcome->reason));
  PetscCall(KSPGetIterationNumber(ksp, &outcome->iterations));
  PetscCall(KSPGetTolerances(ksp, &rtol, NULL, NULL, NULL));
  /* PETSc's default would accept x = 0 for a tiny right-hand side. */
  PetscCall(PetscOptionsGetReal(NULL, NULL, "-ksp_atol", &atol, NULL));
  PetscCall(VecDuplicate(system->b, &work));
  PetscCall(MatMult(system->A, system->x, work));
  PetscCall(Distance(work, system->b, &absolute, &outcome->residual));
  /* The slack must not let a loose tolerance accept an answer that is no better than 0. */
  const PetscReal allowed = PetscMin(slack * rtol, PetscSqrtReal(rtol));
  outcome->solved         = outcome->reason > 0 && (outcome->residual <= allowed || absolute < slack * atol);
  if (system->reference) {
    PetscCall(VecCopy(system->x, work));
    PetscCall(Distance(work, system->reference, &absolute, &outcome->error));
  }
  PetscCall(VecDestroy(&work));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Solve(const System *system, Conduct conduct, KSP ksp, Outcome *outcome)
{
  Progress    progress = {.began = MPI_Wtime(), .due = MPI_Wtime() + progress_interval};
  PetscMPIInt rank;
  double      began, ready, done;

  PetscFunctionBeginUser;
  PetscCall(KSPSetOperators(ksp, system->converted, system->converted));
  PetscCall(KSPSetFromOptions(ksp));
  if (conduct.most_iterations) {
    PetscReal rtol, atol, dtol;
    PetscInt  most;

    PetscCall(KSPGetTolerances(ksp, &rtol, &atol, &dtol, &most));
    PetscCall(KSPSetTolerances(ksp, rtol, atol, dtol, PetscMin(most, conduct.most_iterations)));
  }
  if (conduct.untested) PetscCall(KSPSetConvergenceTest(ksp, KSPConvergedSkip, NULL, NULL));
  PetscCallMPI(MPI_Comm_rank(PETSC_COMM_WORLD, &rank));
  if (conduct.progress && !rank) PetscCall(KSPMonitorSet(ksp, ShowProgress, &progress, NULL));
  PetscCall(VecZeroEntries(system->x));

  PetscCall(Clock(&began));
  PetscCall(KSPSetUp(ksp));
  PetscCall(KSPSetUpOnBlocks(ksp));
  PetscCall(Clock(&ready));
  PetscCall(KSPSolve(ksp, system->b, system->x));
  PetscCall(Clock(&done));
  if (progress.shown) PetscCall(PetscFPrintf(PETSC_COMM_SELF, PETSC_STDERR, "\033[K"));
  *outcome = (Outcome){.setup = ready - began, .solve = done - ready};
  PetscCall(Judge(system, ksp, outcome));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode Attempt(const System *system, const char *solver, Conduct conduct, Outcome *outcome)
{
  char **word;
  int    count;
  bool   added[OPTIONS_ROOM / 2];
  KSP    ksp;

  PetscFunctionBeginUser;
  /* The solver's options join the user's for this attempt only. */
  PetscCall(PetscStrToArray(solver, ' ', &count, &word));
  for (int k = 0; k + 1 < count; k += 2) {
    PetscBool given;

    PetscCall(PetscOptionsHasName(NULL, NULL, word[k], &given));
    added[k] = !given;
    if (added[k]) PetscCall(PetscOptionsSetValue(NULL, word[k], word[k + 1]));
  }
  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  const PetscErrorCode error = ErrorAgree(Solve(system, conduct, ksp, outcome));
  /* Destroying is collective. */
  if (error && !ErrorIsShared()) return error;
  PetscCall(KSPDestroy(&ksp));
  for (int k = 0; k + 1 < count; k += 2)
    if (added[k]) PetscCall(PetscOptionsClearValue(NULL, word[k]));
  PetscCall(PetscStrToArrayDestroy(count, word));
  PetscCall(error);
  PetscFunctionReturn(PETSC_SUCCESS);
}

const char *OutcomeName(const Outcome *outcome)
{
  return outcome->reason > 0 && !outcome->solved ? "FALSE_CONVERGENCE" : KSPConvergedReasons[outcome->reason];
}
