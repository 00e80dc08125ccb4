#include "mat/apply.h"

PetscLogDouble ApplyFlops(int rows, Apply a)
{
  const Term *term = a.v.update.term;
  return 2.0 * rows * (!!term[0].vector + !!term[1].vector + !!a.dot + !!a.out_norm2 + !!a.in_norm2);
}

static PetscErrorCode AddPointwise(Program *program, int rows, const Scalar *diagonal, int bs, Apply a)
{
  program->flops += ApplyFlops(rows, a) + (diagonal ? (2.0 * bs - 1) * rows : 0);
  return AddKernel(program, Pointwise, rows, SUMS(a.dot, a.out_norm2, a.in_norm2), .v = a.v, .diagonal = diagonal,
                   .bs = bs);
}

PetscErrorCode AddDiagonal(Program *program, int rows, const Scalar *diagonal, int bs, Apply apply)
{
  PetscFunctionBegin;
  if (bs > 1) PetscCall(AddUpdate(program, rows, &apply));
  PetscCall(AddPointwise(program, rows, diagonal, bs, apply));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode AddUpdate(Program *program, int rows, Apply *apply)
{
  const Apply update = {.v = {.update = apply->v.update, .in = apply->v.in}, .in_norm2 = apply->in_norm2};

  PetscFunctionBegin;
  if (update.v.update.base || update.in_norm2) PetscCall(AddPointwise(program, rows, NULL, 1, update));
  apply->v.update = (Update){0};
  apply->in_norm2 = NULL;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode AddOutputSums(Program *program, int rows, Apply a)
{
  const Apply sums = {
    .v = {.in = a.v.out, .with = a.v.with, .unconjugated = a.v.unconjugated}, .dot = a.dot, .out_norm2 = a.out_norm2};

  PetscFunctionBegin;
  if (a.dot || a.out_norm2) PetscCall(AddPointwise(program, rows, NULL, 1, sums));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode AddAssign(Program *program, int rows, Scalar *to, Update update)
{
  return AddPointwise(program, rows, NULL, 1, (Apply){.v = {.update = update, .in = to}});
}

Apply ApplyFront(Apply apply, Scalar *out)
{
  return (Apply){.v = {.update = apply.v.update, .in = apply.v.in, .out = out}, .in_norm2 = apply.in_norm2};
}

Apply ApplyBack(Apply apply, Scalar *in)
{
  apply.v.update = (Update){0};
  apply.v.in     = in;
  apply.in_norm2 = NULL;
  return apply;
}
