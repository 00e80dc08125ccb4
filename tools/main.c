static const char help[] =
  "usage: kspgpu-solve MATRIX [-rhs FILE] [-reference FILE] [-o FILE] [-compare] [PETSc options]\n\n"
  "Solves a linear system from Matrix Market or PETSc binary files, with a solver that suits the matrix.\n"
  "The exit status is 0 if it was solved, 1 if not, and 2 after an error. -help lists the other options.\n";

#include "solve.h"
#include <signal.h>

static bool Has(char *const *arguments, const char *option)
{
  while (*arguments && strcmp(*arguments, option) != 0) arguments++;
  return *arguments != NULL;
}

/* PETSc must not see the arguments, as it would answer too. It starts so that only one rank prints. */
static PetscErrorCode Answer(bool wants_help)
{
  PetscCall(PetscInitializeNoArguments());
  if (wants_help) PetscCall(PetscPrintf(PETSC_COMM_WORLD, "%s", help));
  else
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "kspgpu-solve %s, built for PETSc %d.%d.%d\n", KSPGPU_VERSION,
                          PETSC_VERSION_MAJOR, PETSC_VERSION_MINOR, PETSC_VERSION_SUBMINOR));
  return PetscFinalize();
}

int main(int argc, char **argv)
{
  const bool wants_help = Has(argv, "--help") || Has(argv, "-h");
  int        status;
  PetscBool  left_to_petsc;

  if (wants_help || Has(argv, "--version") || Has(argv, "-version")) return (int)Answer(wants_help);
  PetscCall(PetscInitialize(&argc, &argv, NULL, help));
  /* PETSc would report a crash when a reader such as head has seen enough. */
  (void)signal(SIGPIPE, SIG_DFL);
  PetscCall(KSPGPURegister());
  PetscCall(Run(argv + 1, &status));
  /* A misspelt -rhs must not go unnoticed. Only some releases warn by default, and they do so after an error too. */
  PetscCall(PetscOptionsHasName(NULL, NULL, "-options_left", &left_to_petsc));
  if (!left_to_petsc && MatrixName(argv + 1) && status != REFUSED) PetscCall(PetscOptionsLeft(NULL));
  if (!left_to_petsc) PetscCall(PetscOptionsSetValue(NULL, "-options_left", "false"));
  PetscCall(PetscFinalize());
  return status;
}
