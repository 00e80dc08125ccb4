/* Prints the table, and keeps the tallies for its last line. */
#include "bench.h"

#define LAYOUT "%-17s %-34s %5s %9s %9s %9s %8s %7s %7s %7s %8s  %s%s\n"

static const char *const measure_names[MEASURES] = {"first", "solve", "step"};

typedef struct {
  char text[32];
} Cell;

static Cell Fixed(double value, int decimals)
{
  Cell cell = {"-"};

  if (!isnan(value)) (void)snprintf(cell.text, sizeof cell.text, "%.*f", decimals, value);
  return cell;
}

static double PerIteration(const Result *result)
{
  return result->its ? result->ms[SOLVE] / (double)result->its / (double)result->columns : NAN;
}

static bool Solved(const Result *result)
{
  return result->reason > 0 && !result->wrong;
}

static bool ReachedMaxIt(const Result *result)
{
  return result->reason == KSP_DIVERGED_ITS && !result->cut_short;
}

/* Infinite where only the reference solved the system, and NaN where there is nothing to compare. Two solves that
   both ran to -ksp_max_it can be compared. */
static double Ratio(const Report *report, const Result *result, const Result *reference, Measure measure)
{
  const double ratio = result->ms[measure] / reference->ms[measure];

  if (report->per_iteration && (Solved(result) || ReachedMaxIt(result)))
    return measure == SOLVE ? PerIteration(result) / PerIteration(reference) : ratio;
  if (Solved(reference)) return Solved(result) ? ratio : INFINITY;
  return ReachedMaxIt(result) && ReachedMaxIt(reference) ? ratio : NAN;
}

PetscErrorCode ReportHeading(void)
{
  PetscFunctionBeginUser;
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, LAYOUT, "system", "case", "its", "first ms", "solve ms", "step ms", "ms/it",
                        "x first", "x solve", "x step", "residual", "reason", ""));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode ReportRow(Report *report, const System *system, const char *label, const Result *result, int count,
                         const Result references[])
{
  const char *remark           = result->wrong ? " WRONG" : result->cut_short ? " (cut short)" : "";
  double      ratios[MEASURES] = {NAN, NAN, NAN};
  Cell        residual;

  PetscFunctionBeginUser;
  for (Measure m = FIRST; m < MEASURES; m++) {
    for (int k = 0; k < count; k++) ratios[m] = fmax(ratios[m], Ratio(report, result, &references[k], m));
    report->slower[m] += ratios[m] > 1;
    if (ratios[m] > report->worst[m]) {
      report->worst[m] = ratios[m];
      PetscCall(PetscSNPrintf(report->worst_case[m], sizeof report->worst_case[m], "%s %s", system->name, label));
    }
  }
  report->compared += !isnan(ratios[SOLVE]);
  report->wrong += result->ours && result->wrong;
  report->unconverged += result->ours && result->reason <= 0;
  (void)snprintf(residual.text, sizeof residual.text, "%.1e", result->residual);
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, LAYOUT, system->name, label, Fixed((double)result->its, 0).text,
                        Fixed(result->ms[FIRST], 2).text, Fixed(result->ms[SOLVE], 2).text,
                        Fixed(result->ms[STEP], 2).text, Fixed(PerIteration(result), 4).text,
                        Fixed(ratios[FIRST], 2).text, Fixed(ratios[SOLVE], 2).text, Fixed(ratios[STEP], 2).text,
                        residual.text, KSPConvergedReasons[result->reason], remark));
  PetscCheck(!fflush(PETSC_STDOUT), PETSC_COMM_SELF, PETSC_ERR_FILE_WRITE, "Cannot write the table");
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode ReportSummary(const Report *report)
{
  PetscFunctionBeginUser;
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "summary: %d wrong, %d not converged, %d compared", report->wrong,
                        report->unconverged, report->compared));
  for (Measure m = FIRST; m < MEASURES && report->compared; m++)
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "; %s: %d slower, worst x%.2f (%s)", measure_names[m], report->slower[m],
                          report->worst[m], report->worst_case[m]));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "\n"));
  PetscFunctionReturn(PETSC_SUCCESS);
}
