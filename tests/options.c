/* What the options refuse, and what the view reports. */
#include "harness.h"

static PetscErrorCode WhatCannotBeHonouredIsRefusedByName(void)
{
  static const struct {
    const char *ksp, *option, *value;
  } refusals[] = {
    {KSPCG, "-ksp_cg_single_reduction", ""},
    {KSPGMRES, "-ksp_gmres_krylov_monitor", ""},
    {KSPGMRES, "-ksp_gmres_restart", "0"},
    {KSPFGMRES, "-ksp_fgmres_modifypcksp", ""},
    {KSPBCGS, "-pc_factor_in_place", ""},
    {KSPBCGS, "-pc_factor_drop_tolerance", "0.1,0.1,10"},
    {KSPBCGS, "-pc_factor_column_pivot", "0.5"},
    {KSPBCGS, "-pc_factor_nonzeros_along_diagonal", ""},
    {KSPBCGS, "-pc_factor_mat_factor_on_host", ""},
    {KSPBCGS, "-pc_factor_mat_solve_on_host", ""},
    {KSPBCGS, "-pc_factor_mat_solver_type", "mumps"},
    {KSPBCGS, "-pc_factor_levels", "-1"},

#if !defined(PETSC_USE_REAL_SINGLE)
    {KSPBCGS, "-pc_gpu_precision", "single -pc_gpu_trisolve cusparse"}
#endif
  };
  static Outcome outcome;
  Case           c = {.pc = PCILU};
  char           options[128];

  PetscFunctionBeginUser;
  PetscCall(Open((Problem){0}, &c));
  FOR_EACH (r, refusals) {
    PetscCall(PetscSNPrintf(options, sizeof options, "%s %s", refusals[r].option, refusals[r].value));
    c.ksp     = refusals[r].ksp;
    c.options = options;
    PetscCall(CatchErrors());
    PetscCall(ExpectCaught(Solve(c, true, &outcome), refusals[r].option + 1));
  }
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode AShellCannotBeFactored(void)
{
  static Outcome outcome;
  Case           c = {.ksp = KSPCG, .pc = PCICC};

  PetscFunctionBeginUser;
  PetscCall(Open((Problem){0}, &c));
  PetscCall(Hidden(c.A, &c.P));
  PetscCall(CatchErrors());
  PetscCall(ExpectCaught(Solve(c, true, &outcome), "needs the matrix's entries"));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode SettersAndGettersReachOurTypes(void)
{
  Case               c = {.ksp = KSPGMRES, .pc = PCILU};
  MatFactorShiftType shift;
  PCJacobiType       jacobi;
  PetscInt           levels, restart;
  PetscReal          amount;
  KSP                ksp;
  PC                 pc;

  PetscFunctionBeginUser;
  PetscCall(Open((Problem){0}, &c));
  PetscCall(CreateSolver(c, true, &ksp));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(KSPGMRESSetRestart(ksp, 17));
  PetscCall(PCFactorSetLevels(pc, 3));
  PetscCall(PCFactorSetShiftType(pc, MAT_SHIFT_NONZERO));
  PetscCall(PCFactorSetShiftAmount(pc, 0.5));
  PetscCall(KSPGMRESGetRestart(ksp, &restart));
  PetscCall(PCFactorGetLevels(pc, &levels));
  PetscCall(PCFactorGetShiftType(pc, &shift));
  PetscCall(PCFactorGetShiftAmount(pc, &amount));
  PetscCall(PCSetType(pc, PCGPUJACOBI));
  PetscCall(PCJacobiSetType(pc, PC_JACOBI_ROWMAX));
  PetscCall(PCJacobiGetType(pc, &jacobi));
  EXPECT(restart == 17 && levels == 3 && shift == MAT_SHIFT_NONZERO && amount == 0.5 && jacobi == PC_JACOBI_ROWMAX,
         "A setting was lost");
  PetscCall(DestroySolver(&ksp));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode TheViewAndTheLogTellWhatRan(void)
{
  const char *const phrases[] = {on_gpu ? "back end: cuda, GPU" : "back end: host",
                                 "matrix storage: ",
                                 "ordering: color, 2 colors",
                                 IS_SINGLE ? "factor precision: full" : "factor precision: single",
                                 "triangular solves: sweep",
                                 "device bytes: ",
                                 "convergence test: on the device"};
  static Outcome outcome;
  Case           c = {.ksp = KSPCG, .pc = PCICC, .ours = "-pc_gpu_ordering color"};
  PetscLogDouble before, after;
  MatInfo        info;
  KSP            ksp;

  PetscFunctionBeginUser;
  PetscCall(Open((Problem){.nx = 5, .ny = 6}, &c));
  PetscCall(CreateSolver(c, true, &ksp));
  PetscCall(ExpectInView(ksp, "back end: not chosen yet"));
  PetscCall(PetscGetFlops(&before));
  PetscCall(SolveWith(ksp, c, &outcome));
  PetscCall(PetscGetFlops(&after));
  FOR_EACH (p, phrases) PetscCall(ExpectInView(ksp, phrases[p]));
  PetscCall(MatGetInfo(c.A, MAT_LOCAL, &info));
  EXPECT(after - before > 4 * info.nz_used * outcome.its, "Only %g flops were logged", after - before);
  PetscCall(VecDestroy(&outcome.x));
  PetscCall(DestroySolver(&ksp));
  PetscCall(Close(&c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const Test option_tests[] = {TEST(WhatCannotBeHonouredIsRefusedByName),
                             TEST(AShellCannotBeFactored),
                             TEST(SettersAndGettersReachOurTypes),
                             TEST(TheViewAndTheLogTellWhatRan),
                             {0}};
