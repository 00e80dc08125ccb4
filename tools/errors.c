#include "errors.h"

static struct {
  char        text[PETSC_MAX_PATH_LEN + 512];
  PetscMPIInt ranks;
} kept;

void ErrorKeep(MPI_Comm comm, const char *format, ...)
{
  va_list arguments;

  va_start(arguments, format);
  (void)vsnprintf(kept.text, sizeof kept.text, format, arguments);
  va_end(arguments);
  (void)MPI_Comm_size(comm, &kept.ranks);
}

PetscErrorCode ErrorHandler(MPI_Comm comm, int line, const char *function, const char *file, PetscErrorCode code,
                            PetscErrorType type, const char *text, void *context)
{
  const char *kind = NULL;

  (void)line, (void)file, (void)context;
  if (type != PETSC_ERROR_INITIAL) return code;
  (void)PetscErrorMessage(code, &kind, NULL);
  ErrorKeep(comm, "%s(): %s", function, code == PETSC_ERR_MEM || !text ? kind : text);
  return code;
}

PetscErrorCode ErrorShare(PetscErrorCode code)
{
  int shared = (int)code;

  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Bcast(&shared, 1, MPI_INT, 0, PETSC_COMM_WORLD));
  if (shared) {
    PetscCallMPI(MPI_Bcast(kept.text, sizeof kept.text, MPI_CHAR, 0, PETSC_COMM_WORLD));
    PetscCallMPI(MPI_Comm_size(PETSC_COMM_WORLD, &kept.ranks));
    return (PetscErrorCode)shared;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

const char *ErrorText(void)
{
  return kept.text;
}

PetscErrorCode ErrorReport(int status)
{
  PetscMPIInt rank, size;

  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_rank(PETSC_COMM_WORLD, &rank));
  PetscCallMPI(MPI_Comm_size(PETSC_COMM_WORLD, &size));
  if (!rank || kept.ranks < size) (void)fprintf(PETSC_STDERR, "kspgpu-solve: %s\n", kept.text);
  if (kept.ranks < size) PetscCallMPI(MPI_Abort(PETSC_COMM_WORLD, status));
  PetscFunctionReturn(PETSC_SUCCESS);
}
