/* gpuicc and gpuilu: incomplete factorizations of each rank's diagonal block. */
#include "pc/factor.h"

PetscErrorCode FactorStore(PC pc, const Csr *factors, const FactorReport *report)
{
  Factor              *f        = pc->data;
  const FactorOptions *o        = &f->options;
  const Ordering      *ordering = &f->analysis.ordering;
  TriangleChoices      choices  = {.by_library = o->trisolve == TRISOLVE_CUSPARSE ? PETSC_TRUE : PETSC_FALSE,
                                   .storage    = {.format = f->base.settings.format}};
  /* Natural order waits on its chain of rows, not on memory, and its factors may be exact. */
  const bool single_pays = ordering->colored && !choices.by_library && !f->base.settings.exact;
  const bool single =
    !KSPGPU_SINGLE && (o->precision == PRECISION_SINGLE || (o->precision == PRECISION_AUTO && single_pays));

  PetscFunctionBegin;
  if (ordering->groups) choices.storage.width = Max(factors->rows / ordering->groups, 1);
  if (single && report->wide)
    PetscCall(PetscInfo(pc, "The factors stay in full precision: their range is too wide for single\n"));
  choices.storage.compact = single && !report->wide ? PETSC_TRUE : PETSC_FALSE;
  PetscCall(TrianglesSet(&f->triangles, factors, choices));
  f->base.steps.space.order = ordering->order;
  f->base.steps.space.stamp = ordering->order.source ? f->analysis.stamp : 0;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Factorize(PC pc, FactorReport *report)
{
  Factor *f       = pc->data;
  Csr     factors = f->analysis.pattern;

  PetscFunctionBegin;
  SCRATCH(scratch, f->base.exec);
  PetscCall(DiagonalRenew(&f->triangles.diagonal, f->base.exec, factors.rows, factors.bs));
  PetscCall(DeviceNew(&scratch, CsrValueCount(&factors), &factors.value));
  PetscCall(EventBegin(EVENT_FACTOR_NUMERIC));
  const PetscErrorCode error = FactorNumeric(pc, &factors, report);
  PetscCall(EventEnd(EVENT_FACTOR_NUMERIC));
  PetscCall(error);
  PetscCall(FactorStore(pc, &factors, report));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReportFailure(PC pc, const FactorReport *report)
{
  const Factor *f     = pc->data;
  const Order  *order = &f->analysis.ordering.order;
  const int     row = INT32_MAX - report->failed, bs = f->analysis.pattern.bs;
  int           block = row / bs;

  PetscFunctionBegin;
  if (order->source) PetscCall(Download(f->base.exec, &block, order->source + row / bs, 1));
  PetscCall(PCBaseFail(pc, (PetscInt)block * bs + row % bs));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CheckOptions(PC pc)
{
  const Factor        *f    = pc->data;
  const FactorOptions *o    = &f->options;
  MPI_Comm             comm = PetscObjectComm((PetscObject)pc);

  PetscFunctionBegin;
  PetscCheck(
    KSPGPU_SINGLE || o->trisolve != TRISOLVE_CUSPARSE || o->precision != PRECISION_SINGLE, comm, PETSC_ERR_ARG_INCOMP,
    "-pc_gpu_trisolve cusparse needs factors in the vectors' precision, so it excludes -pc_gpu_precision single");
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode SetUp(PC pc)
{
  Factor              *f           = pc->data;
  const Analysis      *an          = &f->analysis;
  const bool           keeps_order = f->base.settings.exact || *f->options.base_ordering;
  const OrderingChoice choice =
    f->options.ordering == ORDERING_AUTO && keeps_order ? ORDERING_NATURAL : f->options.ordering;
  FactorReport report;

  PetscFunctionBegin;
  PetscCall(CheckOptions(pc));
  if (f->given.matrix[0]) {
    PetscCall(GivenFactorsSetUp(pc));
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall(MirrorUpdate(f->base.exec, pc->pmat, MIRROR_OWN, &f->mirror));
  if (!pc->setupcalled || !an->stamp || an->mirror_stamp != f->mirror->stamp) PetscCall(FactorAnalyse(pc, choice));
  PetscCall(Factorize(pc, &report));
  if (report.failed && an->ordering.colored && choice == ORDERING_AUTO) {
    PetscCall(PetscInfo(pc, "A pivot failed in the coloured order; going back to the natural one\n"));
    PetscCall(FactorAnalyse(pc, ORDERING_NATURAL));
    PetscCall(Factorize(pc, &report));
  }

  if (report.failed) PetscCall(ReportFailure(pc, &report));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Add(PC pc, Program *program, ApplyMode mode, Apply apply)
{
  Factor *f = pc->data;

  /* By now a solver that shares the mirror has taken what it needs. */
  MirrorDropValues(f->mirror);
  if (f->symmetric && !f->given.matrix[0] && !KSPGPU_COMPLEX && mode == APPLY_TRANSPOSE) mode = APPLY_PLAIN;
  return AddTriangularSolves(program, &f->triangles, mode, f->symmetric, apply);
}

static PetscErrorCode Reset(PC pc)
{
  Factor *f = pc->data;

  PetscFunctionBegin;
  PetscCall(FactorForgetAnalysis(pc));
  PetscCall(MirrorRelease(&f->mirror));
  PetscCall(GivenFactorsDrop(pc));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode View(PC pc, PetscViewer viewer)
{
  const Factor   *f    = pc->data;
  const Analysis *an   = &f->analysis;
  const char     *base = *f->options.base_ordering ? f->options.base_ordering : MATORDERINGNATURAL;

  PetscFunctionBegin;
  if (f->given.matrix[0]) PetscCall(PetscViewerASCIIPrintf(viewer, "  factors given by the application\n"));
  else
    PetscCall(PetscViewerASCIIPrintf(viewer, "  %" PetscInt_FMT " levels of fill%s\n", f->options.levels,
                                     f->options.diagonal_only ? ", updating the diagonal only" : ""));
  if (!f->base.ready) PetscFunctionReturn(PETSC_SUCCESS);
  if (an->ordering.colored)
    PetscCall(PetscViewerASCIIPrintf(viewer, "  ordering: color, %d colors\n", an->ordering.groups));
  else if (an->ordering.groups)
    PetscCall(PetscViewerASCIIPrintf(viewer, "  ordering: %s, %d levels\n", base, an->ordering.groups));
  else PetscCall(PetscViewerASCIIPrintf(viewer, "  ordering: %s, row by row\n", base));
  PetscCall(PetscViewerASCIIPrintf(viewer, "  factors: %zu nonzeros, block size %d\n", CsrValueCount(&an->pattern),
                                   an->pattern.bs));
  if (f->shift.relative != 0)
    PetscCall(PetscViewerASCIIPrintf(viewer, "  shift: %g times the diagonal\n", (double)f->shift.relative));
  if (f->shift.absolute != 0) PetscCall(PetscViewerASCIIPrintf(viewer, "  shift: %g\n", (double)f->shift.absolute));
  PetscCall(TrianglesView(&f->triangles, viewer));
  PetscCall(PetscViewerASCIIPrintf(viewer, "  device bytes: %zu\n", an->arena.bytes + TrianglesBytes(&f->triangles)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Create(PC pc, PetscBool symmetric)
{
  static const PCKind kind = {.title    = "PC GPUICC and GPUILU options",
                              .bytes    = sizeof(Factor),
                              .setup    = SetUp,
                              .add      = Add,
                              .reset    = Reset,
                              .view     = View,
                              .options  = FactorSetFromOptions,
                              .composed = factor_functions};

  PetscFunctionBegin;
  PetscCall(PCBaseCreate(pc, &kind));
  FACTOR_OF(pc)->symmetric = symmetric;
  FACTOR_OF(pc)->options   = (FactorOptions){.shift_type       = symmetric ? MAT_SHIFT_POSITIVE_DEFINITE : MAT_SHIFT_NONE,
                                             .shift_amount     = 100 * PETSC_MACHINE_EPSILON,
                                             .zero_pivot       = 100 * PETSC_MACHINE_EPSILON,
                                             .pivots_in_blocks = PETSC_TRUE};
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode PCCreate_GPUICC(PC pc)
{
  return Create(pc, PETSC_TRUE);
}

PetscErrorCode PCCreate_GPUILU(PC pc)
{
  return Create(pc, PETSC_FALSE);
}
