/* How a Krylov method asks a matrix or a preconditioner for steps. This is all that ksp/ and pc/ know of each other. */
#pragma once
#include "exec/program.h"
#include "mat/space.h"

/* out = Op in, with an update in front and sums behind (see kernels/apply.h). `out` differs from `in`, though it may
   be one of the update's vectors. Null sums are not wanted. */
typedef struct {
  Operands v;
  Scalar  *dot, *out_norm2, *in_norm2;
} Apply;

/* LEFT and RIGHT are the halves of a preconditioner split for symmetric preconditioning. */
typedef enum { APPLY_PLAIN, APPLY_TRANSPOSE, APPLY_LEFT, APPLY_RIGHT } ApplyMode;

/* The plugin's PCs hand this out through the composed function PCGPUGetSteps_C. */
typedef struct {
  Space      space;
  PetscInt64 stamp; /* of the set-up; steps taken before another are void */
  PetscErrorCode (*add)(PC pc, Program *program, ApplyMode mode, Apply apply); /* null for the identity */
  /* Nonzero if it has traded convergence for speed and can take that back: the iterations without progress after
     which a solver should ask. */
  int  patience;
  bool no_worse; /* the safe one was tried lately, and did no better */
  /* Sets up again in the safe way or, if that turned out no better, in the fast one. */
  PetscErrorCode (*retreat)(PC pc, PetscBool safe);
} Preconditioner;

/* Our solvers leave word on their PC, of whatever type, that they will take its steps. */
PetscErrorCode PCSetFused(PC pc, PetscBool fused);
PetscErrorCode PCIsFused(PC pc, PetscBool *fused);

#define PLUS(c, x)                                                                                                     \
  {                                                                                                                    \
    .vector = (x), .coefficient = (c), .factor = 1                                                                     \
  }
#define MINUS(c, x)                                                                                                    \
  {                                                                                                                    \
    .vector = (x), .coefficient = (c), .factor = -1                                                                    \
  }

/* Op is a block diagonal, or the identity if that is null. */
PetscErrorCode AddDiagonal(Program *program, int rows, const Scalar *diagonal, int bs, Apply apply);
/* For operators that cannot fuse them: the update as a step of its own, which takes it out of *apply... */
PetscErrorCode AddUpdate(Program *program, int rows, Apply *apply);
/* ...and the sums over `out`. */
PetscErrorCode AddOutputSums(Program *program, int rows, Apply apply);
/* to = update */
PetscErrorCode AddAssign(Program *program, int rows, Scalar *to, Update update);

/* For an operator of several stages: the first, which takes the update and yields `out`, and the last, which takes
   `in` and yields the sums. */
Apply ApplyFront(Apply apply, Scalar *out);
Apply ApplyBack(Apply apply, Scalar *in);

PetscLogDouble ApplyFlops(int rows, Apply apply);
