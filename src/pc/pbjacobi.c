/* gpupbjacobi: scaling by the inverses of the diagonal blocks, of the matrix's declared block size. */

#include "pc/diagonal.h"

typedef struct {
  PCBase   base;
  Diagonal diagonal;
  Mirror  *mirror;
} PointBlock;

static PetscErrorCode SetUp(PC pc)
{
  PointBlock *p = pc->data;
  PetscInt    bs;

  int singular_row;

  PetscFunctionBegin;
  PetscCall(MatGetBlockSize(pc->pmat, &bs));
  PetscCall(DiagonalFromMatrix(pc, (int)bs, &p->mirror, &p->diagonal, &singular_row));
  if (singular_row >= 0) PetscCall(PCBaseFail(pc, singular_row));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Add(PC pc, Program *program, ApplyMode mode, Apply apply)
{
  PointBlock *p = pc->data;

  MirrorDropValues(p->mirror);
  return AddDiagonalForm(program, &p->diagonal, mode, apply);
}

static PetscErrorCode Reset(PC pc)
{
  PointBlock *p = pc->data;

  DiagonalClear(&p->diagonal);
  return MirrorRelease(&p->mirror);
}

static PetscErrorCode View(PC pc, PetscViewer viewer)
{
  const Diagonal *d = &((PointBlock *)pc->data)->diagonal;

  return PetscViewerASCIIPrintf(viewer, "  block size %d\n  device bytes: %zu\n", d->bs, d->arena.bytes);
}

PetscErrorCode PCCreate_GPUPBJacobi(PC pc)
{
  static const PCKind kind = {.title = "PC GPUPBJACOBI options",
                              .bytes = sizeof(PointBlock),
                              .setup = SetUp,
                              .add   = Add,
                              .reset = Reset,
                              .view  = View};

  return PCBaseCreate(pc, &kind);
}
