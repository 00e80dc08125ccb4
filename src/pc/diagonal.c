#include "pc/diagonal.h"

void DiagonalClear(Diagonal *d)
{
  ArenaClear(&d->arena);
  *d = (Diagonal){0};
}

static PetscErrorCode NewForm(Diagonal *d, Scalar **form)
{
  return DeviceNew(&d->arena, (size_t)d->blocks * d->bs * d->bs, form);
}

PetscErrorCode DiagonalRenew(Diagonal *d, Exec *exec, int blocks, int bs)
{
  PetscFunctionBegin;
  if (d->blocks != blocks || d->bs != bs) DiagonalClear(d);
  d->arena.exec = exec;
  d->blocks     = blocks;
  d->bs         = bs;
  for (int mode = APPLY_TRANSPOSE; mode <= APPLY_RIGHT; mode++) PetscCall(ArenaFree(&d->arena, &d->form[mode]));
  if (!d->form[APPLY_PLAIN]) PetscCall(NewForm(d, &d->form[APPLY_PLAIN]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Derive(Diagonal *d, ApplyMode mode)
{
  DiagonalMapArgs map = {
    .from = d->form[mode == APPLY_LEFT ? APPLY_RIGHT : APPLY_PLAIN], .bs = d->bs, .conjugates = mode == APPLY_LEFT};

  PetscFunctionBegin;
  if (d->form[mode]) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(NewForm(d, &map.to));
  if (mode == APPLY_RIGHT) PetscCall(RunWith(d->arena.exec, BlockRoots, d->blocks, 1, &map));
  else PetscCall(RunWith(d->arena.exec, TransposeBlocks, d->blocks, LanesFor(d->bs * d->bs), &map));
  d->form[mode] = map.to;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode DiagonalForm(Diagonal *d, ApplyMode mode, const Scalar **form)
{
  PetscFunctionBegin;
  if (d->bs == 1 && mode == APPLY_TRANSPOSE) mode = APPLY_PLAIN;
  if (d->bs == 1 && mode == APPLY_LEFT) mode = APPLY_RIGHT;
  if (mode == APPLY_LEFT) PetscCall(Derive(d, APPLY_RIGHT));
  PetscCall(Derive(d, mode));
  *form = d->form[mode];
  PetscFunctionReturn(PETSC_SUCCESS);
}
