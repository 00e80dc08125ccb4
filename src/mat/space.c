#include "mat/space.h"

PetscInt64 NewStamp(void)
{
  static PetscInt64 last;
  return ++last;
}

PetscErrorCode SpaceCreate(const Place *place, PetscInt local, Space *space)
{
  PetscFunctionBegin;
  *space = (Space){.exec = place->exec, .group = place->group, .order = {.bs = 1}};
  if (place->group) PetscCall(GroupCount(place->group, "rows", local, &space->rows));
  else PetscCall(LocalCount("rows", local, &space->rows));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The buffer is kept, as fresh pages would cost more than the copy. */
static PetscErrorCode PrepareBuffer(const Space *space, PetscInt local)
{
  Group *group = space->group;
  int    total;

  PetscFunctionBegin;
  PetscCall(GroupCount(group, "rows", local, &total));
  if ((size_t)total <= group->buffer_room) PetscFunctionReturn(PETSC_SUCCESS);
  group->buffer_room = 0;
  ArenaClear(&group->arena);
  group->arena.exec = space->exec;
  PetscCall(PinnedNew(&group->arena, total, &group->buffer));
  group->buffer_room = (size_t)total;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode LivesOnGpu(const Space *space, Vec v, PetscBool *on_gpu)
{
  PetscBool bound;

  PetscFunctionBegin;
  PetscCall(PetscObjectTypeCompareAny((PetscObject)v, on_gpu, VECSEQCUDA, VECMPICUDA, ""));
  PetscCall(VecBoundToCPU(v, &bound));
  if (bound || space->group || space->exec->is_host || !space->rows) *on_gpu = PETSC_FALSE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Renumbered(const Space *space, const int *map, const void *from, void *to)
{
  return Run(space->exec, Gather, space->rows, .from = from, .to = to, .map = map, .bs = space->order.bs);
}

PetscErrorCode LoadFromHost(const Space *space, const PetscScalar *from, PetscInt local, Scalar *to)
{
  Scalar *arrived = to;

  PetscFunctionBegin;
  SCRATCH(scratch, space->exec);
  if (space->group) {
    PetscCall(PrepareBuffer(space, local));
    PetscCall(GroupJoin(space->group, MPIU_SCALAR, from, (int)local, space->group->buffer));
    from = space->group->buffer;
  }
  if (space->order.source) PetscCall(DeviceNew(&scratch, space->rows, &arrived));
  PetscCall(Upload(space->exec, arrived, from, space->rows));
  if (space->order.source) PetscCall(Renumbered(space, space->order.source, arrived, to));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode StoreToHost(const Space *space, const Scalar *from, PetscScalar *to, PetscInt local)
{
  Group  *group   = space->group;
  Scalar *ordered = NULL;

  PetscFunctionBegin;
  SCRATCH(scratch, space->exec);
  if (space->order.position) {
    PetscCall(DeviceNew(&scratch, space->rows, &ordered));
    PetscCall(Renumbered(space, space->order.position, from, ordered));
  }
  if (group) PetscCall(PrepareBuffer(space, local));
  PetscCall(Download(space->exec, group ? group->buffer : to, ordered ? ordered : from, space->rows));
  if (group)
    PetscCallMPI(MPI_Scatterv(group->buffer, group->count, group->offset, MPIU_SCALAR, to, (int)local, MPIU_SCALAR, 0,
                              group->members));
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
  PetscInt           local;
  PetscBool          on_gpu;
  PetscErrorCode     error;

  PetscFunctionBegin;
  PetscCall(VecGetLocalSize(from, &local));
  PetscCall(LivesOnGpu(space, from, &on_gpu));
  if (on_gpu) {
    PetscCall(VecGetArrayReadAndMemType(from, &array, NULL));
    error = WithPetscs(space, array, space->order.source, array, to);
    PetscCall(VecRestoreArrayReadAndMemType(from, &array));
  } else {
    PetscCall(VecGetArrayRead(from, &array));
    PetscCall(EventBegin(EVENT_VEC_TO_DEVICE));
    error = LoadFromHost(space, array, local, to);
    PetscCall(EventEnd(EVENT_VEC_TO_DEVICE));
    PetscCall(VecRestoreArrayRead(from, &array));
  }
  PetscCall(error);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode VectorStore(const Space *space, const Scalar *from, Vec to)
{
  PetscScalar   *array;
  PetscInt       local;
  PetscBool      on_gpu;
  PetscErrorCode error;

  PetscFunctionBegin;
  PetscCall(VecGetLocalSize(to, &local));
  PetscCall(LivesOnGpu(space, to, &on_gpu));
  if (on_gpu) {
    PetscCall(VecGetArrayWriteAndMemType(to, &array, NULL));
    error = WithPetscs(space, array, space->order.position, from, array);
    PetscCall(VecRestoreArrayWriteAndMemType(to, &array));
  } else {
    PetscCall(VecGetArrayWrite(to, &array));
    PetscCall(EventBegin(EVENT_VEC_TO_HOST));
    error = StoreToHost(space, from, array, local);
    PetscCall(EventEnd(EVENT_VEC_TO_HOST));
    PetscCall(VecRestoreArrayWrite(to, &array));
  }
  PetscCall(error);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode NullSpaceLoad(Arena *arena, const Space *space, MatNullSpace null_space, PetscReal constant, int *count,
                             Scalar **vectors)
{
  const size_t rows = (size_t)space->rows;
  const Vec   *given;
  PetscInt     listed;
  PetscBool    has_constant;

  PetscFunctionBegin;
  PetscCall(MatNullSpaceGetVecs(null_space, &has_constant, &listed, &given));
  *count = (int)listed + (has_constant ? 1 : 0);
  PetscCall(DeviceNew(arena, *count * rows, vectors));
  if (has_constant) PetscCall(Run(space->exec, Fill, space->rows, .to = *vectors, .value = constant));
  for (PetscInt k = 0; k < listed; k++) PetscCall(VectorLoad(space, given[k], *vectors + (*count - listed + k) * rows));
  PetscFunctionReturn(PETSC_SUCCESS);
}
