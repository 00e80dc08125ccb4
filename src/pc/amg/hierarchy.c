/* Decides what each level is, and stores it for the cycle. */
#include "pc/amg/hierarchy.h"

/* A coarse level with more than this share of the nodes is not worth having. */
static const double SLOWEST_COARSENING = 0.8;

PetscErrorCode HierarchyClear(Hierarchy *h)
{
  PetscFunctionBegin;
  h->levels = 0;
  h->weight = NULL;
  for (Level *level = h->level; level < h->level + MAX_LEVELS; level++) {
    ArenaClear(&level->arena);
    StorageClear(&level->matrix);
    StorageClear(&level->down);
    StorageClear(&level->up);
    PetscCall(TrianglesClear(&level->ilu.triangles));
    PetscCall(UnknownsDestroy(&level->unknowns));
    *level = (Level){.arena = {.exec = h->exec}};
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

size_t HierarchyBytes(const Hierarchy *h)
{
  size_t bytes = 0;
  for (const Level *level = h->level; level < h->level + h->levels; level++)
    bytes += level->arena.bytes + level->unknowns.arena.bytes + level->matrix.arena.bytes + level->down.arena.bytes +
             level->up.arena.bytes + TrianglesBytes(&level->ilu.triangles);
  return bytes;
}

static PetscErrorCode PlanReplication(Hierarchy *h, Level *level)
{
  const PetscInt total = UnknownsTotal(&level->unknowns);
  PetscInt      *all;

  PetscFunctionBegin;
  SCRATCH(scratch, NULL);
  level->kind   = LEVEL_REPLICATED;
  level[1].node = level->node;
  PetscCall(HostNew(&scratch, total, &all));
  for (PetscInt i = 0; i < total; i++) all[i] = i;
  PetscCall(GhostsAdd(&level->unknowns, total, all));
  PetscCall(UnknownsCreate(h->exec, PETSC_COMM_SELF, (int)total, &level[1].unknowns));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode DropTentative(Level *level)
{
  PetscFunctionBegin;
  PetscCall(ArenaFree(&level->arena, &level->T.value));
  PetscCall(CsrFreePattern(&level->arena, &level->T));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PlanCoarsening(Hierarchy *h, Level *level, const StrengthArgs *strength, const LevelValues *v,
                                     LevelValues *next)
{
  const Unknowns *u = &level->unknowns;

  PetscFunctionBegin;
  PetscCall(Aggregate(h, level, strength, v->mode, next));
  PetscCall(UnknownsCreate(h->exec, UnknownsComm(u), level->T.columns * level->T.bs, &level[1].unknowns));
  const PetscInt coarse = UnknownsTotal(&level[1].unknowns);
  level[1].node         = h->modes;
  if (coarse && (double)coarse / h->modes <= SLOWEST_COARSENING * (double)UnknownsTotal(u) / level->node)
    level->kind = LEVEL_SMOOTHED;
  else PetscCall(DropTentative(level));
  if (level->kind == LEVEL_LAST || !h->constant_modes) PetscCall(ArenaFree(&level->arena, &level->aggregate));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Aggregates stay within a rank, so a level with few nodes on each is replicated whatever its size. */
static PetscErrorCode Plan(Hierarchy *h, Level *level, LevelValues *v, LevelValues *next)
{
  Unknowns      *u     = &level->unknowns;
  const PetscInt total = UnknownsTotal(u), ranks = u->layout ? u->layout->size : 1;
  const bool     room = level + 1 < h->level + MAX_LEVELS;
  StrengthArgs   strength;

  PetscFunctionBegin;
  SCRATCH(scratch, h->exec);
  level->kind          = LEVEL_LAST;
  level->total_entries = (PetscInt64)CsrValueCount(&v->A);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &level->total_entries, 1, MPIU_INT64, MPI_SUM, UnknownsComm(u)));
  if (ranks == 1 && total <= h->options.direct_limit) level->kind = LEVEL_DIRECT;
  else if (room && ranks > 1 && total <= PetscMax(h->options.replicate_limit, 4 * ranks * level->node))
    PetscCall(PlanReplication(h, level));
  const bool coarsens = room && level->kind == LEVEL_LAST;
  if (coarsens || level == h->level) PetscCall(FindStrength(h, level, &v->A, &scratch, &strength));
  if (coarsens) PetscCall(PlanCoarsening(h, level, &strength, v, next));
  PetscCall(GhostsConnect(u));
  PetscCall(DeviceNew(&level->arena, u->all, &level->b));
  for (int k = 0; k < 2; k++) PetscCall(DeviceNew(&level->arena, u->all, &level->x[k]));
  level->order = (Order){.bs = v->A.bs};
  level->sent  = u->sent.column;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Weigh(const Hierarchy *h, const Level *level, const LevelValues *fine, LevelValues *v)
{
  const Unknowns *u    = &level->unknowns;
  WeighArgs       args = {.matrix = v->A, .finest = !fine};

  PetscFunctionBegin;
  SCRATCH(scratch, h->exec);
  PetscCall(DeviceNew(&v->arena, u->all, &args.magnitude));
  PetscCall(DeviceNew(&scratch, u->all, &args.root));
  if (fine)
    PetscCall(RunLanes(h->exec, RestrictMagnitudes, u->own, CsrLanes(&fine->R), .restrictor = fine->R,
                       .fine = fine->magnitude, .coarse = args.magnitude));
  PetscCall(RunWith(h->exec, RootDiagonal, u->own, 1, &args));
  PetscCall(GhostsUpdate(u, args.magnitude));
  v->magnitude = args.magnitude;
  if (!HasSmoother(level)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(GhostsUpdate(u, args.root));
  PetscCall(DeviceNew(&v->arena, u->all, &args.weight));
  PetscCall(RunWith(h->exec, WeighRows, u->own, CsrLanes(&v->A), &args));
  PetscCall(GhostsUpdate(u, args.weight));
  v->weight = args.weight;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Gives diag(left) M diag(right)^-1, and whether it may be stored in single precision. */
static PetscErrorCode Scale(Arena *arena, const Hierarchy *h, const Scalar *left, const Csr *M, const Scalar *right,
                            Csr *scaled, PetscBool *compact)
{
  ScaleMatrixArgs args = {.matrix = *M, .left = left, .right = right};
  int             wide;

  PetscFunctionBegin;
  PetscCall(DeviceNew(arena, CsrValueCount(M), &args.to));
  PetscCall(DeviceFilled(arena, 1, 0, &args.wide));
  PetscCall(RunWith(h->exec, ScaleMatrix, M->rows * M->bs, LanesFor(CsrLanes(M) * M->bs), &args));
  PetscCall(Download(h->exec, &wide, args.wide, 1));
  *scaled       = *M;
  scaled->value = args.to;
  *compact      = wide || h->options.full_precision || KSPGPU_SINGLE ? PETSC_FALSE : PETSC_TRUE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Store(const Hierarchy *h, const Csr *M, Order rows, Order columns, StorageChoices choices,
                            Storage *storage)
{
  PetscFunctionBegin;
  if (!h->levels || storage->packing.compact != (int)choices.compact)
    PetscCall(StorageCreate(h->exec, M, (Selection){.rows = M->rows, .row_order = rows, .column_order = columns},
                            choices, storage));
  PetscCall(StorageFill(storage, M));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode StoreTransfer(const Hierarchy *h, const Scalar *left, const Csr *M, const Scalar *right,
                                    Order rows, Order columns, Storage *storage)
{
  StorageChoices choices = {.lean = true};
  Csr            scaled;

  PetscFunctionBegin;
  SCRATCH(scratch, h->exec);
  PetscCall(Scale(&scratch, h, left, M, right, &scaled, &choices.compact));
  PetscCall(Store(h, &scaled, rows, columns, choices, storage));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode StoreInverse(const Hierarchy *h, Level *level, const LevelValues *v)
{
  const int n    = level->unknowns.own;
  DenseArgs args = {.matrix = v->A, .magnitude = v->magnitude};

  PetscFunctionBegin;
  SCRATCH(scratch, h->exec);
  PetscCall(DeviceNew(&scratch, n * n, &args.from));
  PetscCall(DeviceNew(&scratch, n * n, &args.to));
  PetscCall(DeviceNew(&scratch, 1, &args.pivot));
  PetscCall(DeviceFilled(&scratch, n, 0, &args.taken));
  PetscCall(RunWith(h->exec, MakeDense, n * n, 1, &args));
  for (int step = 0; step < n; step++) {
    Scalar *const result = args.to;
    args.to              = args.from;
    args.from            = result;
    PetscCall(RunWith(h->exec, ChoosePivot, 1, MAX_LANES, &args));
    PetscCall(RunWith(h->exec, InvertDense, n * n, 1, &args));
  }
  if (!level->inverse) PetscCall(DeviceNew(&level->arena, n * n, &level->inverse));
  PetscCall(DeviceCopy(h->exec, level->inverse, args.to, n * n));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode StoreSmoother(Hierarchy *h, Level *level, const LevelValues *v)
{
  const bool first = level == h->level;
  /* The factors need the memory more than the residuals need speed, so those share the solver's matrix. */
  const bool     shares  = first && SmoothsByIlu(h) && h->fused && !level->unknowns.layout;
  StorageChoices choices = {.lean = !first};
  Csr            scaled;

  PetscFunctionBegin;
  SCRATCH(scratch, h->exec);
  PetscCall(Scale(&scratch, h, v->weight, &v->A, NULL, &scaled, &choices.compact));
  if (SmoothsByIlu(h)) PetscCall(IluSetUp(h, level, &scaled));
  if (shares) choices.compact = PETSC_FALSE;
  PetscCall(Store(h, shares ? &v->A : &scaled, level->order, level->order, choices, &level->matrix));
  if (!first) PetscFunctionReturn(PETSC_SUCCESS);
  if (!h->weight) PetscCall(DeviceNew(&level->arena, level->unknowns.own, &h->weight));
  PetscCall(Run(h->exec, Gather, level->unknowns.own, .from = v->weight, .to = h->weight, .map = level->order.source,
                .bs = level->order.bs));
  level->weight = shares ? h->weight : NULL;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static void ValuesClear(LevelValues *v)
{
  ArenaClear(&v->arena);
  *v = (LevelValues){.arena = v->arena};
}

/* The transfers between two levels are stored once both have their weights and orders. */
static PetscErrorCode BuildLevels(Hierarchy *h, LevelValues *first, LevelValues *spare, int *levels)
{
  LevelValues *fine = NULL, *v = first, *next = spare;

  PetscFunctionBegin;
  for (Level *level = h->level;; level++) {
    if (!h->levels) PetscCall(Plan(h, level, v, next));
    v->A.columns = level->unknowns.all / v->A.bs;
    PetscCall(Weigh(h, level, fine, v));
    if (level->kind == LEVEL_DIRECT) PetscCall(StoreInverse(h, level, v));
    if (HasSmoother(level)) PetscCall(StoreSmoother(h, level, v));
    if (fine) {
      Level *above = level - 1;
      PetscCall(StoreTransfer(h, v->weight, &fine->R, fine->weight, level->order, above->order, &above->down));
      PetscCall(StoreTransfer(h, NULL, &fine->P, NULL, above->order, level->order, &above->up));
      ValuesClear(fine);
    }
    *levels = (int)(level - h->level) + 1;
    if (level->kind == LEVEL_DIRECT || level->kind == LEVEL_LAST) PetscFunctionReturn(PETSC_SUCCESS);
    PetscCall((level->kind == LEVEL_REPLICATED ? Replicate : Coarsen)(h, level, v, next));
    LevelValues *cleared = fine ? fine : spare + 1;
    fine                 = v;
    v                    = next;
    next                 = cleared;
  }
}

/* Takes back from the storage, or gives up, what a later set-up needs and the cycle holds already. */
static PetscErrorCode HoldColumns(Level *level, bool holds, Csr *M, const Storage *storage)
{
  PetscFunctionBegin;
  if (!M->start) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(holds ? DeviceNew(&level->arena, M->entries, &M->column) : ArenaFree(&level->arena, &M->column));
  if (holds) PetscCall(StorageReadColumns(storage, M));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode HoldPatterns(Hierarchy *h, int levels, bool holds)
{
  PetscFunctionBegin;
  for (Level *level = h->level; level < h->level + levels; level++) {
    PetscCall(HoldColumns(level, holds, &level->P, &level->up));
    PetscCall(HoldColumns(level, holds, &level->R, &level->down));
    if (HasSmoother(level)) PetscCall(HoldColumns(level, holds, &level->A, &level->matrix));
    if (level->aggregate) PetscCall(holds ? MakeTentative(h, level, NULL) : DropTentative(level));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode HierarchyBuild(Hierarchy *h, LevelValues *first)
{
  LevelValues spare[2] = {{.arena = {.exec = h->exec}}, {.arena = {.exec = h->exec}}};
  int         levels   = 0;

  PetscFunctionBegin;
  PetscErrorCode error = HoldPatterns(h, h->levels, true);
  if (!error) error = BuildLevels(h, first, spare, &levels);
  if (!error) error = HoldPatterns(h, levels, false);
  h->levels = error ? 0 : levels;
  for (int k = 0; k < 2; k++) ValuesClear(&spare[k]);
  PetscCall(error);
  PetscFunctionReturn(PETSC_SUCCESS);
}
