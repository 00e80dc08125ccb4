static const char help[] = "Solves diffusion with a cubic sink, A u + u^3 = f, by Newton's method for four growing\n\
sources. One SNES and one Jacobian serve throughout, so the plugin analyses the pattern once and then only takes new\n\
values. -log_view counts GPUFactorSym and GPUFactorNum:\n\
  -dll_append /path/to/libkspgpu.so -ksp_type gpucg -pc_type gpuicc -log_view\n\
  -n N   cells a side\n";

#include "cube.h"
#include <petscsnes.h>

typedef struct {
  Mat A;
  Vec work;
} Problem;

/* r = A u + u^3 */
static PetscErrorCode Residual(SNES snes, Vec u, Vec r, void *context)
{
  Problem *problem = context;

  PetscFunctionBeginUser;
  (void)snes;
  PetscCall(VecPointwiseMult(r, u, u));
  PetscCall(VecPointwiseMult(r, r, u));
  PetscCall(MatMultAdd(problem->A, u, r, r));
  PetscFunctionReturn(0);
}

/* J = A + 3 diag(u^2), written over the old values. A new Mat would be analysed afresh. */
static PetscErrorCode Jacobian(SNES snes, Vec u, Mat J, Mat P, void *context)
{
  Problem *problem = context;

  PetscFunctionBeginUser;
  (void)snes, (void)P;
  PetscCall(VecPointwiseMult(problem->work, u, u));
  PetscCall(VecScale(problem->work, 3));
  PetscCall(MatCopy(problem->A, J, SAME_NONZERO_PATTERN));
  PetscCall(MatDiagonalSet(J, problem->work, ADD_VALUES));
  PetscFunctionReturn(0);
}

int main(int argc, char **argv)
{
  PetscInt  n     = 48, steps, its;
  PetscReal worst = 0, error;
  Problem   problem;
  Mat       J;
  Vec       u, f, exact;
  SNES      snes;

  PetscCall(PetscInitialize(&argc, &argv, NULL, help));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-n", &n, NULL));
  PetscCall(AssembleDiffusion(n, &problem.A));
  PetscCall(MatDuplicate(problem.A, MAT_COPY_VALUES, &J));
  PetscCall(MatCreateVecs(J, &u, &f));
  PetscCall(MatCreateVecs(J, &exact, &problem.work));

  PetscCall(SNESCreate(PETSC_COMM_WORLD, &snes));
  PetscCall(SNESSetFunction(snes, NULL, Residual, &problem));
  PetscCall(SNESSetJacobian(snes, J, J, Jacobian, &problem));
  PetscCall(SNESSetErrorIfNotConverged(snes, PETSC_TRUE));
  PetscCall(SNESSetFromOptions(snes));

  for (int load = 1; load <= 4; load++) {
    /* The source for which u is load / 4 everywhere. The last solution is the first guess. */
    PetscCall(VecSet(exact, 0.25 * load));
    PetscCall(Residual(snes, exact, f, &problem));
    PetscCall(SNESSolve(snes, f, u));

    PetscCall(SNESGetIterationNumber(snes, &steps));
    PetscCall(SNESGetLinearSolveIterations(snes, &its));
    PetscCall(VecAXPY(exact, -1, u));
    PetscCall(VecNorm(exact, NORM_INFINITY, &error));
    PetscCall(PetscPrintf(PETSC_COMM_WORLD,
                          "load %d: %" PetscInt_FMT " Newton steps, %" PetscInt_FMT " iterations, largest error %.1e\n",
                          load, steps, its, (double)error));
    worst = PetscMax(worst, error);
  }

  PetscCall(SNESDestroy(&snes));
  PetscCall(VecDestroy(&u));
  PetscCall(VecDestroy(&f));
  PetscCall(VecDestroy(&exact));
  PetscCall(VecDestroy(&problem.work));
  PetscCall(MatDestroy(&J));
  PetscCall(MatDestroy(&problem.A));
  PetscCall(PetscFinalize());
  return worst < 1e-3 ? 0 : 1;
}
