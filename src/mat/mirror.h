/* A rank's part of a PETSc matrix, as CSR on the device in PETSc's order. A solver and its preconditioner share one,
   so the matrix crosses the bus once. Whoever builds from the values then drops them, and only the pattern stays. */
#pragma once
#include "mat/csr.h"
#include "mat/parts.h"
#include "mat/version.h"

/* The rank's diagonal block, or its rows' entries in other ranks' columns. */
typedef enum { MIRROR_OWN, MIRROR_COUPLING } MirrorPart;

typedef struct Mirror Mirror;
struct Mirror {
  Mirror          *next;
  int              users;
  MirrorPart       part;
  Version          version;
  uint64_t         source; /* the id of the part, or the digest of a converted pattern */
  PetscObjectState nonzero_state;
  PetscInt64       stamp; /* of the pattern; 0 until there is one */
  Arena            pattern, values;
  Csr              stored;          /* as PETSc holds it: for SBAIJ, the upper triangle */
  Csr              blocks, scalars; /* whole; the scalar pattern is made on demand */
};

/* Points *mirror, which may be null or another's, at this part of A, with pattern and values up to date. */
PetscErrorCode MirrorUpdate(Exec *exec, Mat A, MirrorPart part, Mirror **mirror);
/* The matrix by blocks if `by_blocks` and it has any, and otherwise by scalars. */
PetscErrorCode MirrorView(Mirror *mirror, PetscBool by_blocks, Csr *view);
void           MirrorDropValues(Mirror *mirror);
PetscErrorCode MirrorRelease(Mirror **mirror);
