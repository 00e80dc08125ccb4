#include "mat/space.h"

PetscInt64 NewStamp(void)
{
  static PetscInt64 last;
  return ++last;
}

PetscErrorCode LocalCount(const char *what, PetscInt64 count, int *narrow)
{
  /* Kernels round counts up to whole warps and slices. */
  const int limit = INT32_MAX - 1024;

  PetscFunctionBegin;
  PetscCheck(count <= limit, PETSC_COMM_SELF, PETSC_ERR_SUP,
             "This rank has %" PetscInt64_FMT " %s and kspgpu holds at most %d on a rank; use more ranks", count, what,
             limit);
  *narrow = (int)count;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode LivesOnGpu(const Space *space, Vec v, PetscBool *on_gpu)
{
  PetscBool bound;

  PetscFunctionBegin;
  PetscCall(PetscObjectTypeCompareAny((PetscObject)v, on_gpu, VECSEQCUDA, VECMPICUDA, ""));
  PetscCall(VecBoundToCPU(v, &bound));
  if (bound || space->exec->is_host || !space->rows) *on_gpu = PETSC_FALSE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Renumbered(const Space *space, const int *map, const void *from, void *to)
{
  return Run(space->exec, Gather, space->rows, .from = from, .to = to, .map = map, .bs = space->order.bs);
}

static PetscErrorCode LoadFromHost(const Space *space, const PetscScalar *from, Scalar *to)
{
  Scalar *arrived = to;

  PetscFunctionBegin;
  SCRATCH(scratch, space->exec);
  if (space->order.source) PetscCall(DeviceNew(&scratch, space->rows, &arrived));
  PetscCall(Upload(space->exec, arrived, from, space->rows));
  if (space->order.source) PetscCall(Renumbered(space, space->order.source, arrived, to));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode StoreToHost(const Space *space, const Scalar *from, PetscScalar *to)
{
  Scalar *ordered = NULL;

  PetscFunctionBegin;
  SCRATCH(scratch, space->exec);
  if (space->order.position) {
    PetscCall(DeviceNew(&scratch, space->rows, &ordered));
    PetscCall(Renumbered(space, space->order.position, from, ordered));
  }
  PetscCall(Download(space->exec, to, ordered ? ordered : from, space->rows));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode WithPetscs(const Space *space, const void *petscs, const int *map, const void *from, void *to)
{
  PetscFunctionBegin;
  PetscCall(ExecBorrow(space->exec, petscs));
  PetscCall(Renumbered(space, map, from, to));
  PetscCall(ExecReturn(space->exec));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* In both of these the array goes back to its Vec even if the copy fails. */
PetscErrorCode VectorLoad(const Space *space, Vec from, Scalar *to)
{
  const PetscScalar *array;
  PetscBool          on_gpu;
  PetscErrorCode     error;

  PetscFunctionBegin;
  PetscCall(LivesOnGpu(space, from, &on_gpu));
  if (on_gpu) {
    PetscCall(VecGetArrayReadAndMemType(from, &array, NULL));
    error = WithPetscs(space, array, space->order.source, array, to);
    PetscCall(VecRestoreArrayReadAndMemType(from, &array));
  } else {
    PetscCall(VecGetArrayRead(from, &array));
    PetscCall(EventBegin(EVENT_VEC_TO_DEVICE));
    error = LoadFromHost(space, array, to);
    PetscCall(EventEnd(EVENT_VEC_TO_DEVICE));
    PetscCall(VecRestoreArrayRead(from, &array));
  }
  PetscCall(error);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode VectorStore(const Space *space, const Scalar *from, Vec to)
{
  PetscScalar   *array;
  PetscBool      on_gpu;
  PetscErrorCode error;

  PetscFunctionBegin;
  PetscCall(LivesOnGpu(space, to, &on_gpu));
  if (on_gpu) {
    PetscCall(VecGetArrayWriteAndMemType(to, &array, NULL));
    error = WithPetscs(space, array, space->order.position, from, array);
    PetscCall(VecRestoreArrayWriteAndMemType(to, &array));
  } else {
    PetscCall(VecGetArrayWrite(to, &array));
    PetscCall(EventBegin(EVENT_VEC_TO_HOST));
    error = StoreToHost(space, from, array);
    PetscCall(EventEnd(EVENT_VEC_TO_HOST));
    PetscCall(VecRestoreArrayWrite(to, &array));
  }
  PetscCall(error);
  PetscFunctionReturn(PETSC_SUCCESS);
}
