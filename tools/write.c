/* Writes a vector as a Matrix Market array, to a draft that takes the file's name once it is complete. */
#include "files.h"
#include <errno.h>
#include <float.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
  char  name[PETSC_MAX_PATH_LEN + 32];
  FILE *file;
} Draft;

static PetscErrorCode DraftOpen(const char *name, Draft *draft)
{
  struct stat status;

  PetscFunctionBeginUser;
  /* Renaming would replace a device or a link, not write to it. */
  REQUIRE(lstat(name, &status) || S_ISREG(status.st_mode), PETSC_COMM_SELF, "%s: not a regular file", name);
  (void)snprintf(draft->name, sizeof draft->name, "%s.%ld.part", name, (long)getpid());
  draft->file = fopen(draft->name, "wx");
  REQUIRE(draft->file, PETSC_COMM_SELF, "%s: cannot write: %s", name, strerror(errno));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static bool Print(FILE *file, PetscInt length, const PetscScalar *values)
{
  const bool has_imaginary = PetscDefined(USE_COMPLEX);

  (void)fprintf(file, "%%%%MatrixMarket matrix array %s general\n%" PetscInt_FMT " 1\n",
                has_imaginary ? "complex" : "real", length);
  for (PetscInt k = 0; k < length && !ferror(file); k++) {
    (void)fprintf(file, "%.*g", DBL_DECIMAL_DIG, (double)PetscRealPart(values[k]));
    if (has_imaginary) (void)fprintf(file, " %.*g", DBL_DECIMAL_DIG, (double)PetscImaginaryPart(values[k]));
    (void)fputc('\n', file);
  }
  return !ferror(file) && !fflush(file) && !fsync(fileno(file));
}

PetscErrorCode WriteVector(const char *name, PetscInt length, const PetscScalar *values)
{
  Draft draft;

  PetscFunctionBeginUser;
  PetscCall(DraftOpen(name, &draft));
  const bool printed = Print(draft.file, length, values);
  const bool written = !fclose(draft.file) && printed && !rename(draft.name, name);
  const int  cause   = errno;
  if (!written) (void)remove(draft.name);
  REQUIRE(written, PETSC_COMM_SELF, "%s: cannot write: %s", name, strerror(cause));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode WriteCheck(const char *name)
{
  Draft draft;

  PetscFunctionBeginUser;
  PetscCall(DraftOpen(name, &draft));
  (void)fclose(draft.file);
  (void)remove(draft.name);
  PetscFunctionReturn(PETSC_SUCCESS);
}
