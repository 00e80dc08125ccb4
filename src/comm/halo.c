#include "comm/halo.h"
#include <petscsf.h>

/* Tells each ghost its place among its owner's shared rows, so that owners need pack only those. */
static PetscErrorCode NumberSharedRows(Halo *halo, PetscSF by_row, PetscInt rows, PetscInt *place_of_ghost)
{
  const PetscInt *degree;
  PetscInt       *place;

  PetscFunctionBegin;
  SCRATCH(scratch, halo->arena.exec);
  PetscCall(PetscSFComputeDegreeBegin(by_row, &degree));
  PetscCall(PetscSFComputeDegreeEnd(by_row, &degree));
  PetscCall(HostNew(&scratch, rows, &place));
  for (PetscInt i = 0; i < rows; i++) place[i] = degree[i] ? halo->shared++ : -1;
  PetscCall(HostNew(&halo->arena, halo->shared, &halo->shared_row));
  for (PetscInt i = 0; i < rows; i++)
    if (degree[i]) halo->shared_row[place[i]] = (int)i;
  PetscCall(PetscSFBcastBegin(by_row, MPIU_INT, place, place_of_ghost, MPI_REPLACE));
  PetscCall(PetscSFBcastEnd(by_row, MPIU_INT, place, place_of_ghost, MPI_REPLACE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode HaloCreate(Exec *exec, PetscLayout layout, PetscInt ghosts, const PetscInt *ghost, Halo *halo)
{
  const PetscSFNode *by_row;
  PetscSFNode       *by_place;
  PetscInt          *place;

  PetscFunctionBegin;
  SCRATCH(scratch, exec);
  *halo = (Halo){.arena = {.exec = exec}, .ghosts = (int)ghosts};
  PetscCall(HostNew(&scratch, ghosts, &place));
  PetscCall(HostNew(&scratch, ghosts, &by_place));
  PetscCall(PetscSFCreate(layout->comm, &halo->sf));
  PetscCall(PetscSFSetGraphLayout(halo->sf, layout, ghosts, NULL, PETSC_COPY_VALUES, ghost));
  PetscCall(NumberSharedRows(halo, halo->sf, layout->n, place));
  PetscCall(PetscSFGetGraph(halo->sf, NULL, NULL, NULL, &by_row));
  for (PetscInt g = 0; g < ghosts; g++) by_place[g] = (PetscSFNode){.rank = by_row[g].rank, .index = place[g]};
  PetscCall(PetscSFSetGraph(halo->sf, halo->shared, ghosts, NULL, PETSC_COPY_VALUES, by_place, PETSC_COPY_VALUES));
  PetscCall(PetscSFSetUp(halo->sf));
  PetscCall(PinnedNew(&halo->arena, halo->ghosts + halo->shared, &halo->ghost_values));
  PetscCall(HostNew(&halo->arena, ghosts, &halo->ghost));
  PetscCall(PetscArraycpy(halo->ghost, ghost, ghosts));
  halo->shared_values = halo->ghost_values + halo->ghosts;
  halo->first         = layout->rstart;
  halo->rows          = layout->n;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode HaloUpdate(Exec *exec, PetscLayout layout, PetscInt ghosts, const PetscInt *ghost, Halo *halo,
                          PetscBool *renewed)
{
  int fits = halo->shared_values && halo->first == layout->rstart && halo->rows == layout->n &&
             halo->ghosts == ghosts && !memcmp(halo->ghost, ghost, ghosts * sizeof *ghost);

  PetscFunctionBegin;
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &fits, 1, MPI_INT, MPI_MIN, layout->comm));
  *renewed = fits ? PETSC_FALSE : PETSC_TRUE;
  if (fits) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(HaloDestroy(halo));
  PetscCall(HaloCreate(exec, layout, ghosts, ghost, halo));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode HaloDestroy(Halo *halo)
{
  PetscFunctionBegin;
  PetscCall(PetscSFDestroy(&halo->sf));
  ArenaClear(&halo->arena);
  *halo = (Halo){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}

typedef struct {
  const Halo *halo;
  PetscBool   reversed;
} Exchange;

static PetscErrorCode RunExchange(Program *program, void *args)
{
  const Exchange    *exchange = args;
  const Halo        *h        = exchange->halo;
  const PetscMemType host     = PETSC_MEMTYPE_HOST;

  PetscFunctionBegin;
  (void)program;
  PetscCall(EventBegin(EVENT_HALO));
  if (exchange->reversed) {
    PetscCall(PetscArrayzero(h->shared_values, h->shared));
    PetscCall(
      PetscSFReduceWithMemTypeBegin(h->sf, MPIU_SCALAR, host, h->ghost_values, host, h->shared_values, MPIU_SUM));
    PetscCall(PetscSFReduceEnd(h->sf, MPIU_SCALAR, h->ghost_values, h->shared_values, MPIU_SUM));
  } else {
    PetscCall(
      PetscSFBcastWithMemTypeBegin(h->sf, MPIU_SCALAR, host, h->shared_values, host, h->ghost_values, MPI_REPLACE));
    PetscCall(PetscSFBcastEnd(h->sf, MPIU_SCALAR, h->shared_values, h->ghost_values, MPI_REPLACE));
  }
  PetscCall(EventEnd(EVENT_HALO));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode AddHaloExchange(Program *program, const Halo *halo, PetscBool reversed)
{
  const Exchange exchange = {halo, reversed};

  return ProgramCall(program, AFTER_MARK, RunExchange, &exchange, sizeof exchange);
}
