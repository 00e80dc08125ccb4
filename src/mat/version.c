#include "mat/version.h"
#include "mat/parts.h"

static uint64_t Mix(uint64_t bits)
{
  bits *= 0x9E3779B97F4A7C15U;
  return (bits ^ bits >> 32) * 0xD6E8FEB86659FD93U;
}

/* The terms are independent, so this runs at the speed of memory. */
uint64_t Fold(uint64_t digest, const PetscInt *index, PetscInt count)
{
  digest *= 0xD1342543DE82EF95U;
  for (PetscInt k = 0; k < count; k++) digest += Mix((uint64_t)k << 32 ^ ((uint64_t)index[k] + 1));
  return digest;
}

/* One value from each of some equal stretches, at a place that no period of the pattern can hide. */
static PetscErrorCode AddPart(Mat part, uint64_t *digest)
{
  enum { SAMPLES = 1024 };
  PetscObjectState   state;
  PetscBool          on_host;
  MatInfo            info;
  const PetscScalar *values;

  PetscFunctionBegin;
  PetscCall(PetscObjectStateGet((PetscObject)part, &state));
  *digest = Mix(*digest + (uint64_t)state);
  PetscCall(PetscObjectTypeCompareAny((PetscObject)part, &on_host, MATSEQAIJ, MATSEQBAIJ, MATSEQSBAIJ, ""));
  if (!on_host) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MatGetInfo(part, MAT_LOCAL, &info));
  PetscCall(PartValues(part, &values));
  const uint64_t count = (uint64_t)info.nz_used, stretch = count / SAMPLES + 1;
  for (uint64_t first = 0; first < count; first += stretch) {
    const PetscScalar value   = values[first + ((Mix(first) >> 32) * PetscMin(stretch, count - first) >> 32)];
    uint64_t          bits[2] = {0};
    memcpy(bits, &value, sizeof value);
    *digest += Mix(Mix(bits[0] + first) + bits[1]);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode VersionOf(Mat A, Version *version)
{
  PetscBool reads, has_coupling;
  Mat       part;

  PetscFunctionBegin;
  *version = (Version){0};
  PetscCall(PetscObjectGetId((PetscObject)A, &version->id));
  PetscCall(PetscObjectStateGet((PetscObject)A, &version->state));
  PetscCall(HasReadableParts(A, &reads));
  if (!reads) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MatGetDiagonalBlock(A, &part));
  PetscCall(AddPart(part, &version->parts));
  PetscCall(PetscObjectBaseTypeCompareAny((PetscObject)A, &has_coupling, MATMPIAIJ, MATMPIBAIJ, ""));
  if (has_coupling) PetscCall(CouplingPart(A, &part));
  if (has_coupling) PetscCall(AddPart(part, &version->parts));
  PetscFunctionReturn(PETSC_SUCCESS);
}

bool SameVersion(Version a, Version b)
{
  return a.id == b.id && a.state == b.state && a.parts == b.parts;
}
