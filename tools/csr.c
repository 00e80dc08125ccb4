/* Sorts entries into rows. Two counting sorts, by column and then by row, take linear time whatever the file's order
   and however long a row is. */
#include "files.h"

/* start[k] becomes the number of keys below k. */
static void CountKeys(PetscInt count, const PetscInt *key, PetscInt range, PetscInt *start)
{
  for (PetscInt k = 0; k <= range; k++) start[k] = 0;
  for (PetscInt k = 0; k < count; k++) start[key[k] + 1]++;
  for (PetscInt k = 0; k < range; k++) start[k + 1] += start[k];
}

/* Takes the end of each row in csr->start, and leaves its start there. */
static void SumRepeats(Csr *csr)
{
  PetscInt kept = 0;

  for (PetscInt row = 0, k = 0; row < csr->rows; row++) {
    const PetscInt end = csr->start[row];
    for (csr->start[row] = kept; k < end; k++) {
      if (kept > csr->start[row] && csr->column[kept - 1] == csr->column[k]) csr->value[kept - 1] += csr->value[k];
      else {
        csr->column[kept]  = csr->column[k];
        csr->value[kept++] = csr->value[k];
      }
    }
  }
  csr->start[csr->rows] = kept;
}

PetscErrorCode CsrCreate(Entries *e, Csr *csr)
{
  PetscInt *by_column;

  PetscFunctionBeginUser;
  /* PETSc's factorizations need a place for each pivot. */
  for (PetscInt row = 0; row < e->rows; row++) EntriesAdd(e, row, row, 0);
  csr->rows = e->rows;
  PetscCall(PetscMalloc3(e->rows + 1, &csr->start, e->count, &csr->column, e->count, &csr->value));
  PetscCall(PetscMalloc1(e->count, &by_column));
  CountKeys(e->count, e->column, e->rows, csr->start);
  for (PetscInt k = 0; k < e->count; k++) by_column[csr->start[e->column[k]]++] = k;
  CountKeys(e->count, e->row, e->rows, csr->start);
  for (PetscInt k = 0; k < e->count; k++) {
    const PetscInt from = by_column[k], to = csr->start[e->row[from]]++;
    csr->column[to] = e->column[from];
    csr->value[to]  = e->value[from];
  }
  PetscCall(PetscFree(by_column));
  SumRepeats(csr);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode CsrDestroy(Csr *csr)
{
  PetscFunctionBeginUser;
  PetscCall(PetscFree3(csr->start, csr->column, csr->value));
  PetscFunctionReturn(PETSC_SUCCESS);
}
