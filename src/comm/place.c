#include "comm/place.h"

static Group *groups;

/* A number that the ranks of a node have in common if they should gather, and whether nodes are told apart. */
static PetscErrorCode SharingKey(const Settings *settings, PetscMPIInt rank, int *key, PetscBool *by_node)
{
  PetscBool has_gpu;

  PetscFunctionBegin;
  *by_node = settings->pretended_gpu < 0 ? PETSC_TRUE : PETSC_FALSE;
  *key     = (int)settings->pretended_gpu;
  if (!*by_node) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(ExecIdentify(settings, &has_gpu, key));
  if (!has_gpu) *key = settings->gather == GATHER_YES ? 0 : rank;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Split(MPI_Comm parent, const Settings *settings, Group *g)
{
  PetscMPIInt rank, size, member, leader;
  PetscBool   by_node;
  MPI_Comm    node = parent;
  int         key;

  PetscFunctionBegin;
  PetscCallMPI(MPI_Comm_rank(parent, &rank));
  PetscCallMPI(MPI_Comm_size(parent, &size));
  PetscCall(SharingKey(settings, rank, &key, &by_node));
  if (by_node) PetscCallMPI(MPI_Comm_split_type(parent, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node));
  PetscCallMPI(MPI_Comm_split(node, key, rank, &g->members));
  if (by_node) PetscCallMPI(MPI_Comm_free(&node));
  PetscCallMPI(MPI_Comm_rank(g->members, &member));
  PetscCallMPI(MPI_Comm_size(g->members, &g->size));
  PetscCallMPI(MPI_Comm_split(parent, member ? MPI_UNDEFINED : 0, rank, &g->leaders));
  PetscCall(PetscMalloc3(size, &g->leader_of, g->size, &g->count, g->size, &g->offset));
  leader = rank;
  PetscCallMPI(MPI_Bcast(&leader, 1, MPI_INT, 0, g->members));
  PetscCallMPI(MPI_Allgather(&leader, 1, MPI_INT, g->leader_of, 1, MPI_INT, parent));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode GroupRelease(Group **group)
{
  Group *g = *group, **link = &groups;

  PetscFunctionBegin;
  *group = NULL;
  if (!g || --g->users) PetscFunctionReturn(PETSC_SUCCESS);
  while (*link != g) link = &(*link)->next;
  *link = g->next;
  if (g->members != MPI_COMM_NULL) PetscCallMPI(MPI_Comm_free(&g->members));
  if (g->leaders != MPI_COMM_NULL) PetscCallMPI(MPI_Comm_free(&g->leaders));
  PetscCall(PetscFree3(g->leader_of, g->count, g->offset));
  ArenaClear(&g->arena);
  PetscCall(PetscFree(g));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A solver and its preconditioner get the same group, which is how they know that their rows lie alike. */
static PetscErrorCode GroupAcquire(MPI_Comm parent, const Settings *settings, Group **group)
{
  Group      *g = groups;
  PetscMPIInt size, alone = 0;

  PetscFunctionBegin;
  while (g && (g->parent != parent || g->choice != settings->gather || g->backend != settings->backend ||
               g->checking != settings->checking))
    g = g->next;
  if (!g) {
    PetscCall(PetscNew(&g));
    *g     = (Group){.next     = groups,
                     .parent   = parent,
                     .choice   = settings->gather,
                     .backend  = settings->backend,
                     .checking = settings->checking,
                     .members  = MPI_COMM_NULL,
                     .leaders  = MPI_COMM_NULL};
    groups = g;
    PetscCall(Split(parent, settings, g));
  }
  g->users++;
  *group = g;
  PetscCallMPI(MPI_Comm_size(parent, &size));
  for (int rank = 0; rank < size; rank++) alone += g->leader_of[rank] == rank;
  if (alone == size) PetscCall(GroupRelease(group));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* `auto` leaves rows where they are if PETSc already holds them on the GPU, and if the stock solver is to be matched.
 */
PetscErrorCode PlaceAcquire(PetscObject object, Mat matrix, const Settings *settings, Place *place)
{
  MPI_Comm    comm = PetscObjectComm(object);
  PetscMPIInt size;
  PetscBool   on_gpu, sliced;

  PetscFunctionBegin;
  PetscCallMPI(MPI_Comm_size(comm, &size));
  PetscCall(PetscObjectTypeCompare((PetscObject)matrix, MATMPIAIJCUSPARSE, &on_gpu));
  const bool gathers = settings->gather == GATHER_AUTO ? !on_gpu && !settings->exact : settings->gather == GATHER_YES;
  /* PETSc cannot convert MPISELL without taking it apart. */
  PetscCall(PetscObjectTypeCompare((PetscObject)matrix, MATMPISELL, &sliced));
  if (size > 1 && gathers && !sliced && !place->group) PetscCall(GroupAcquire(comm, settings, &place->group));
  place->sums = place->group ? place->group->leaders : comm;
  PetscCall(ExecAcquire(comm, settings, Follows(place->group) ? PETSC_TRUE : PETSC_FALSE, &place->exec));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode PlaceRelease(Place *place)
{
  PetscFunctionBegin;
  PetscCall(GroupRelease(&place->group));
  PetscCall(ExecRelease(&place->exec));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ViewRank(const Place *place, PetscMPIInt rank, PetscMPIInt size, PetscViewer viewer)
{
  char   list[256] = "";
  size_t length    = 0;

  PetscFunctionBegin;
  for (int other = rank + 1; place->group && other < size; other++) {
    if (place->group->leader_of[other] != rank) continue;
    const char *separator = length ? "," : ", for itself and";
    PetscCall(PetscSNPrintf(list + length, sizeof list - length, "%s %d", separator, other));
    length = strlen(list);
  }
  PetscCall(PetscViewerASCIISynchronizedPrintf(viewer, "  rank %d: %s%s\n", rank, place->exec->description, list));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode PlaceView(const Place *place, MPI_Comm comm, PetscViewer viewer)
{
  PetscMPIInt rank, size;

  PetscFunctionBegin;
  PetscCallMPI(MPI_Comm_rank(comm, &rank));
  PetscCallMPI(MPI_Comm_size(comm, &size));
  PetscCall(
    PetscViewerASCIIPrintf(viewer, "  back end: %s\n", place->exec ? place->exec->description : "not chosen yet"));
  if (size == 1 || !place->exec) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscViewerASCIIPrintf(viewer, "  rows: %s; the figures below are rank 0's\n",
                                   place->group ? "gathered onto one rank a GPU" : "each rank keeps its own"));
  PetscCall(PetscViewerASCIIPushSynchronized(viewer));
  if (!Follows(place->group)) PetscCall(ViewRank(place, rank, size, viewer));
  PetscCall(PetscViewerFlush(viewer));
  PetscCall(PetscViewerASCIIPopSynchronized(viewer));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode GroupAgree(const Group *group, bool *flag)
{
  return group ? OnAnyRank(group->members, flag) : PETSC_SUCCESS;
}

PetscErrorCode GroupBroadcast(const Group *group, void *data, size_t bytes)
{
  PetscFunctionBegin;
  if (group) PetscCallMPI(MPI_Bcast(data, (int)bytes, MPI_BYTE, 0, group->members));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode GroupCount(Group *group, const char *what, PetscInt64 mine, int *total)
{
  PetscInt64  sum   = mine;
  PetscMPIInt count = (PetscMPIInt)PetscMin(mine, INT32_MAX);

  PetscFunctionBegin;
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPIU_INT64, MPI_SUM, group->members));
  PetscCall(LocalCount(what, sum, total));
  PetscCallMPI(MPI_Gather(&count, 1, MPI_INT, group->count, 1, MPI_INT, 0, group->members));
  if (Follows(group)) *total = 0;
  else
    for (int m = 0; m < group->size; m++) group->offset[m] = m ? group->offset[m - 1] + group->count[m - 1] : 0;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode GroupJoin(const Group *group, MPI_Datatype type, const void *mine, int count, void *joined)
{
  PetscFunctionBegin;
  PetscCallMPI(MPI_Gatherv(mine, count, type, joined, group->count, group->offset, type, 0, group->members));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscInt GroupGlobalRow(const Group *group, PetscLayout layout, PetscInt row)
{
  int leader = 0;

  if (!group) return layout->rstart + row;
  (void)MPI_Comm_rank(group->parent, &leader);
  int rank = leader;
  for (; group->leader_of[rank] != leader || row >= layout->range[rank + 1] - layout->range[rank]; rank++)
    if (group->leader_of[rank] == leader) row -= layout->range[rank + 1] - layout->range[rank];
  return layout->range[rank] + row;
}
