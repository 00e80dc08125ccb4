/* The inverse of a block diagonal D, and the forms of it that transposed and split applications need. */
#pragma once
#include "mat/apply.h"

typedef struct {
  Arena   arena;
  int     blocks, bs;
  Scalar *form[4]; /* by ApplyMode; the plain one is filled by the owner, and the rest are made on demand */
} Diagonal;

/* Makes room for new values, keeping the plain form's address if the size is the same. */
PetscErrorCode DiagonalRenew(Diagonal *d, Exec *exec, int blocks, int bs);
/* RIGHT is G and LEFT is G^H, where G G^H = D^-1. */
PetscErrorCode DiagonalForm(Diagonal *d, ApplyMode mode, const Scalar **form);
void           DiagonalClear(Diagonal *d);
