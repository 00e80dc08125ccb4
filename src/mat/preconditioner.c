#include "mat/preconditioner.h"

static const char FUSED[] = "kspgpu_fused";

PetscErrorCode IsFused(PC pc, PetscBool *fused)
{
  PetscObject word;

  PetscFunctionBegin;
  PetscCall(PetscObjectQuery((PetscObject)pc, FUSED, &word));
  *fused = word ? PETSC_TRUE : PETSC_FALSE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode SetFused(PC pc, PetscBool fused)
{
  PetscContainer word = NULL;
  PetscBool      was;

  PetscFunctionBegin;
  PetscCall(IsFused(pc, &was));
  if (was == fused) PetscFunctionReturn(PETSC_SUCCESS);
  if (fused) PetscCall(PetscContainerCreate(PetscObjectComm((PetscObject)pc), &word));
  PetscCall(PetscObjectCompose((PetscObject)pc, FUSED, (PetscObject)word));
  PetscCall(PetscContainerDestroy(&word));
  PetscFunctionReturn(PETSC_SUCCESS);
}
