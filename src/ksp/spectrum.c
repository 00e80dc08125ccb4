#include "ksp/spectrum.h"
#include <petscblaslapack.h>

static PetscErrorCode SpectrumCreate(Arena *arena, int count, Spectrum *spectrum)
{
  PetscFunctionBegin;
  *spectrum = (Spectrum){.count = count, .largest = 1, .smallest = 1};
  PetscCall(HostNew(arena, count, &spectrum->real));
  PetscCall(HostNew(arena, count, &spectrum->imaginary));
  PetscCall(PetscArrayzero(spectrum->imaginary, count));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Lanczos's matrix has 1 / alpha_k + |beta_k| / alpha_(k-1) on its diagonal, and sqrt|beta_k| / alpha_(k-1) beside. */
PetscErrorCode LanczosSpectrum(Arena *arena, int steps, const Scalar *coefficients, Spectrum *spectrum)
{
  PetscBLASInt n = steps, one = 1, info;
  PetscScalar *c, no_vectors;
  PetscReal   *beside, no_work;

  PetscFunctionBegin;
  PetscCall(SpectrumCreate(arena, steps, spectrum));
  if (!steps) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(HostNew(arena, 2 * steps, &c));
  PetscCall(HostNew(arena, steps, &beside));
  PetscCall(Download(arena->exec, c, coefficients, 2 * steps));
  for (size_t k = 0; k < (size_t)steps; k++) {
    spectrum->real[k] = PetscRealPart(1 / c[2 * k]);
    if (!k) continue;
    const PetscReal beta = PetscAbsScalar(c[2 * k + 1]), inverse = PetscRealPart(1 / c[2 * k - 2]);
    spectrum->real[k] += beta * inverse;
    beside[k - 1] = PetscSqrtReal(beta) * inverse;
  }
  PetscCall(PetscFPTrapPush(PETSC_FP_TRAP_OFF));
  PetscCallBLAS("LAPACKsteqr", LAPACKsteqr_("N", &n, spectrum->real, beside, &no_vectors, &one, &no_work, &info));
  PetscCall(PetscFPTrapPop());
  PetscCheck(!info, PETSC_COMM_SELF, PETSC_ERR_LIB, "LAPACK's steqr failed with code %d", (int)info);
  spectrum->smallest = spectrum->real[0];
  spectrum->largest  = spectrum->real[steps - 1];
  PetscFunctionReturn(PETSC_SUCCESS);
}
