/* Turns a system's description into an assembled AIJ matrix. */
#include "bench.h"

typedef struct {
  PetscInt     rows, *starts, *columns;
  PetscScalar *values;
} Csr;

static PetscErrorCode Generate(const Model *model, PetscInt n, PetscInt first, Csr *csr)
{
  size_t room = 0;

  PetscFunctionBeginUser;
  PetscCall(PetscCalloc1(csr->rows + 1, &csr->starts));
  for (PetscInt i = 0; i < csr->rows; i++) {
    const size_t used = (size_t)csr->starts[i];
    PetscBool    sorted;

    PetscCheck(used + LONGEST_ROW < (size_t)PETSC_MAX_INT, PETSC_COMM_SELF, PETSC_ERR_SUP,
               "%s:%" PetscInt_FMT " has more entries than PetscInt can count", model->name, n);
    if (used + LONGEST_ROW > room) {
      room = 2 * (used + LONGEST_ROW);
      PetscCall(PetscRealloc(room * sizeof *csr->columns, &csr->columns));
      PetscCall(PetscRealloc(room * sizeof *csr->values, &csr->values));
    }
    Row row = {.columns = csr->columns + used, .values = csr->values + used};
    model->row(n, first + i, &row);
    PetscCall(PetscSortedInt(row.length, row.columns, &sorted));
    if (!sorted) PetscCall(PetscSortIntWithScalarArray(row.length, row.columns, row.values));
    csr->starts[i + 1] = csr->starts[i] + row.length;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Assemble(const Model *model, PetscInt n, Mat *A)
{
  PetscInt rows = (PetscInt)model->nodes(n) * model->bs, end;
  Csr      csr  = {.rows = PETSC_DECIDE};

  PetscFunctionBeginUser;
  PetscCall(PetscSplitOwnershipBlock(PETSC_COMM_WORLD, model->bs, &csr.rows, &rows));
  PetscCallMPI(MPI_Scan(&csr.rows, &end, 1, MPIU_INT, MPI_SUM, PETSC_COMM_WORLD));
  PetscCall(Generate(model, n, end - csr.rows, &csr));
  PetscCall(MatCreate(PETSC_COMM_WORLD, A));
  PetscCall(MatSetSizes(*A, csr.rows, csr.rows, rows, rows));
  PetscCall(MatSetBlockSize(*A, model->bs));
  PetscCall(MatSetType(*A, MATAIJ));
  /* The call that fits the type also inserts and assembles; the other does nothing. */
  PetscCall(MatSeqAIJSetPreallocationCSR(*A, csr.starts, csr.columns, csr.values));
  PetscCall(MatMPIAIJSetPreallocationCSR(*A, csr.starts, csr.columns, csr.values));
  PetscCall(PetscFree(csr.starts));
  PetscCall(PetscFree(csr.columns));
  PetscCall(PetscFree(csr.values));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Definiteness is too dear to test, so a real symmetric matrix is taken to have it. */
static PetscErrorCode Load(const char *path, System *system)
{
  const char  *slash = strrchr(path, '/');
  const Model *alike = models;
  PetscViewer  viewer;
  PetscReal    norm;
  PetscBool    symmetric;
  PetscInt     bs;

  PetscFunctionBeginUser;
  PetscCall(PetscStrncpy(system->name, slash ? slash + 1 : path, sizeof system->name));
  PetscCall(PetscViewerBinaryOpen(PETSC_COMM_WORLD, path, FILE_MODE_READ, &viewer));
  PetscCall(MatCreate(PETSC_COMM_WORLD, &system->A));
  PetscCall(MatSetType(system->A, MATAIJ));
  PetscCall(MatLoad(system->A, viewer));
  PetscCall(PetscViewerDestroy(&viewer));
  PetscCall(MatNorm(system->A, NORM_INFINITY, &norm));
  PetscCall(MatIsSymmetric(system->A, 10 * PETSC_MACHINE_EPSILON * norm, &symmetric));
  system->symmetry = !symmetric ? GENERAL : PetscDefined(USE_COMPLEX) ? COMPLEX_SYMMETRIC : SPD;

  PetscCall(MatGetBlockSize(system->A, &bs));
  while (alike->name && (alike->bs != bs || (symmetric && alike->symmetry == GENERAL))) alike++;
  if (!alike->name) alike = models;
  PetscCall(Assemble(alike, alike->least, &system->tiny));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode SystemCreate(const char *description, System *system)
{
  const size_t length = strcspn(description, ":");
  const Model *model  = models;
  char        *end;

  PetscFunctionBeginUser;
  REQUIRE(description[length], "A system is NAME:N or file:PATH, not \"%s\"", description);
  if (!strncmp(description, "file:", length + 1)) {
    PetscCall(Load(description + length + 1, system));
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  while (model->name && (strlen(model->name) != length || strncmp(model->name, description, length) != 0)) model++;
  REQUIRE(model->name, "This build has no system \"%s\"; -help lists them", description);
  const long long n = strtoll(description + length + 1, &end, 10);
  REQUIRE(!*end && n >= model->least, "In \"%s\" the size must be a whole number from %d up", description,
          model->least);
  REQUIRE(n < PETSC_MAX_INT && model->nodes((PetscInt)n) * model->bs < (double)PETSC_MAX_INT,
          "%s has more rows than PetscInt can count", description);
  PetscCall(PetscStrncpy(system->name, description, sizeof system->name));
  system->symmetry = model->symmetry;
  PetscCall(Assemble(model, (PetscInt)n, &system->A));
  PetscCall(Assemble(model, model->least, &system->tiny));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode SystemDestroy(System *system)
{
  PetscFunctionBeginUser;
  PetscCall(MatDestroy(&system->A));
  PetscCall(MatDestroy(&system->tiny));
  PetscFunctionReturn(PETSC_SUCCESS);
}
