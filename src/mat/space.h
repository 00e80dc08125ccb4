/* A rank's part of a vector as the device holds it: in the order that the preconditioner eliminates. */
#pragma once
#include "exec/exec.h"

typedef struct {
  Exec      *exec;
  int        rows;
  Order      order;
  PetscInt64 stamp; /* tells one order from another; 0 for PETSc's own */
} Space;

/* A number not returned before. */
PetscInt64 NewStamp(void);

/* Refuses a local size that 32-bit indices cannot hold. */
PetscErrorCode LocalCount(const char *what, PetscInt64 count, int *narrow);

/* A Vec that lives on the GPU stays there. */
PetscErrorCode VectorLoad(const Space *space, Vec from, Scalar *to);
PetscErrorCode VectorStore(const Space *space, const Scalar *from, Vec to);
