/* From the options to the report. */
#include "solve.h"
#include <dlfcn.h>
#include <unistd.h>

#define PRINT(...) PetscPrintf(PETSC_COMM_WORLD, __VA_ARGS__)

static PetscErrorCode ReadOptions(Request *r)
{
  const struct {
    const char *name, *help;
    char       *value;
    size_t      room;
  } strings[] = {
    {"-rhs", "File with the right-hand side; by default A times the reference", r->rhs, sizeof r->rhs},
    {"-reference", "File with the solution to measure the error against", r->reference, sizeof r->reference},
    {"-o", "Matrix Market file for the solution", r->output, sizeof r->output},
    {"-ksp_type", "The method; by default chosen from the matrix", r->ksp_type, sizeof r->ksp_type},
    {"-pc_type", "The preconditioner; by default chosen from the matrix", r->pc_type, sizeof r->pc_type},
    {"-mat_type", "Convert the matrix from aij to this type", r->mat_type, sizeof r->mat_type},
  };
  const char *lacks_value = NULL;

  PetscFunctionBeginUser;
  r->block_size = 1;
  r->progress   = isatty(STDERR_FILENO) ? PETSC_TRUE : PETSC_FALSE;
  PetscOptionsBegin(PETSC_COMM_WORLD, NULL, "Options for kspgpu-solve", NULL);
  for (size_t k = 0; k < PETSC_STATIC_ARRAY_LENGTH(strings); k++) {
    PetscBool given;

    PetscCall(
      PetscOptionsString(strings[k].name, strings[k].help, NULL, "", strings[k].value, strings[k].room, &given));
    if (given && !*strings[k].value) lacks_value = strings[k].name;
  }
  PetscCall(PetscOptionsInt("-mat_block_size", "Unknowns for each node", NULL, r->block_size, &r->block_size, NULL));
  PetscCall(PetscOptionsBool("-compare", "Time the plugin's solvers and PETSc's", NULL, r->compare, &r->compare, NULL));
  PetscCall(PetscOptionsBool("-progress", "Show how a long solve is going", NULL, r->progress, &r->progress, NULL));
  PetscOptionsEnd();
  REQUIRE(!lacks_value, PETSC_COMM_WORLD, "%s needs a value", lacks_value);
  /* The plan says where these apply. */
  PetscCall(PetscOptionsClearValue(NULL, "-ksp_type"));
  PetscCall(PetscOptionsClearValue(NULL, "-pc_type"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PrintSystem(const System *system, double seconds)
{
  const int   traits    = system->traits;
  const char *hermitian = traits & IS_SYMMETRIC ? "symmetric" : "Hermitian";
  const char *symmetry  = traits & IS_COMPLEX_SYMMETRIC ? "complex symmetric" : "nonsymmetric";
  const char *diagonal  = traits & NONZERO_DIAGONAL ? "nonzero diagonal" : "zeros on the diagonal";

  PetscFunctionBeginUser;
  PetscCall(PRINT("matrix      %" PetscInt_FMT " rows, %" PetscInt_FMT " entries, %s, %s\n", system->rows,
                  system->nonzeros, traits & IS_HERMITIAN ? hermitian : symmetry,
                  traits & POSITIVE_DIAGONAL ? "positive diagonal" : diagonal));
  PetscCall(PRINT("reading     %.1f ms\n", 1e3 * seconds));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode SolveAndPrint(const Request *request, const System *system, const char *solver, bool last,
                                    bool *solved)
{
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(PRINT("solver      %s\n", solver));
  PetscCall(Attempt(system, solver, (Conduct){.progress = request->progress}, &o));
  *solved = o.solved;
  if (!o.solved && !last) {
    PetscCall(PRINT("failed      %s after %" PetscInt_FMT " iterations, true residual %.1e; trying the next solver\n",
                    OutcomeName(&o), o.iterations, (double)o.residual));
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall(PRINT("result      %s\niterations  %" PetscInt_FMT "\n", OutcomeName(&o), o.iterations));
  PetscCall(PRINT("residual    %.2e\n", (double)o.residual));
  if (system->reference) PetscCall(PRINT("error       %.2e\n", (double)o.error));
  PetscCall(PRINT("set-up      %.1f ms\nsolve       %.1f ms\n", 1e3 * o.setup, 1e3 * o.solve));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Another program has to load the plugin, so this names the copy that is running. */
static PetscErrorCode PrintToPaste(const char *solver)
{
  Dl_info plugin;

  PetscFunctionBeginUser;
  PetscCall(PRINT("\nThe fastest, to paste:\n"));
  if (strstr(solver, " gpu") && dladdr(dlsym(RTLD_NEXT, "KSPGPURegister"), &plugin))
    PetscCall(PRINT("-dll_append %s ", plugin.dli_fname));
  PetscCall(PRINT("%s\n", solver));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Work(const char *matrix, System *system, bool *done)
{
  const double began   = MPI_Wtime();
  Request      request = {.matrix = matrix};
  Plan         plan;
  PetscBool    help;

  PetscFunctionBeginUser;
  PetscCall(ReadOptions(&request));
  PetscCall(PetscOptionsHasHelp(NULL, &help));
  if (help && !matrix) {
    *done = true;
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  REQUIRE(matrix, PETSC_COMM_WORLD, "the first argument must be the matrix's file; -help lists the options");
  PetscCall(SystemLoad(&request, system));
  PetscCall(PrintSystem(system, MPI_Wtime() - began));
  PetscCall(PlanCreate(&request, system->traits, &plan));
  if (request.compare) {
    const char *fastest;

    PetscCall(Compare(system, &plan, &fastest));
    if (fastest) PetscCall(SolveAndPrint(&request, system, fastest, true, done));
    if (*done) PetscCall(PrintToPaste(fastest));
  } else {
    for (int k = 0; k < plan.count && !*done; k++)
      PetscCall(SolveAndPrint(&request, system, plan.solver[k], k == plan.count - 1, done));
  }
  if (*done && *request.output) PetscCall(SystemSave(system, request.output));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode Run(const char *matrix, int *status)
{
  System system = {0};
  bool   done   = false;

  PetscFunctionBeginUser;
  PetscCall(PetscPushErrorHandler(ErrorHandler, NULL));
  const PetscErrorCode error = Work(matrix, &system, &done);
  PetscCall(PetscPopErrorHandler());
  *status = error ? REFUSED : done ? SOLVED : NOT_SOLVED;
  if (*status == NOT_SOLVED) ErrorKeep(PETSC_COMM_WORLD, "the system was not solved");
  if (*status != SOLVED) PetscCall(ErrorReport(*status));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}
