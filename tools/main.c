static const char help[] =
  "usage: kspgpu-solve MATRIX [-rhs FILE] [-reference FILE] [-o FILE] [-compare] [PETSc options]\n\n"
  "Solves a linear system from Matrix Market or PETSc binary files, with a solver that suits the matrix.\n"
  "The exit status is 0 if it was solved, 1 if not, and 2 after an error.\n\n";

#include "solve.h"
#include <signal.h>

int main(int argc, char **argv)
{
  const char *matrix = argc > 1 && argv[1][0] != '-' ? argv[1] : NULL;
  int         status;
  PetscBool   left_to_petsc;

  PetscCall(PetscInitialize(&argc, &argv, NULL, help));
  /* PETSc would report a crash when a reader such as head has seen enough. */
  (void)signal(SIGPIPE, SIG_DFL);
  PetscCall(KSPGPURegister());
  PetscCall(Run(matrix, &status));
  /* A misspelt -rhs must not go unnoticed. Only some releases warn by default, and they do so after an error too. */
  PetscCall(PetscOptionsHasName(NULL, NULL, "-options_left", &left_to_petsc));
  if (!left_to_petsc && matrix && status != REFUSED) PetscCall(PetscOptionsLeft(NULL));
  if (!left_to_petsc) PetscCall(PetscOptionsSetValue(NULL, "-options_left", "false"));
  PetscCall(PetscFinalize());
  return status;
}
