/* Random valid files must read back exactly. Damaged ones must be refused by name or give a valid matrix. */
#include "tests.h"

typedef struct {
  char   bytes[8192];
  size_t length;
} File;

static unsigned short generator[3];

static int Below(size_t limit)
{
  return (int)((size_t)nrand48(generator) % limit);
}

#define ANY(...) (((const char *const[]){__VA_ARGS__})[Below(sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))])

static void PutWord(File *f, const char *word)
{
  memcpy(f->bytes + f->length, word, strlen(word));
  f->length += strlen(word);
}

/* The format takes a double. */
static void PutNumber(File *f, const char *format, int number)
{
  f->length += (size_t)snprintf(f->bytes + f->length, 32, format, (double)number);
  PutWord(f, ANY(" ", "\t", "  "));
}

static void EndLine(File *f)
{
  PutWord(f, ANY("\n", "\n", "\r\n", "\n\n", "\n% 1 1 1\n", "\r\n \t"));
}

static PetscScalar PutValue(File *f, bool has_imaginary, bool zero)
{
  PetscScalar value = 0;

  for (int part = 0; part <= has_imaginary; part++) {
    const int number = zero ? 0 : Below(19) - 9;

    PutNumber(f, ANY("%.0f", "%+.1f", "%.3E", "%.0f0D-1", "%.0f.d0"), number);
#if defined(PETSC_USE_COMPLEX)
    value += (part ? PETSC_i : 1) * (PetscReal)number;
#else
    value = (PetscReal)number;
#endif
  }
  return value;
}

/* Makes up a file, and adds what it means to `dense`. The length is 0 for a matrix. */
static void Invent(File *f, PetscInt *length, PetscScalar *dense)
{
  enum { GENERAL, SYMMETRIC, SKEW, HERMITIAN };
  static const char *const symmetries[] = {"General", "symmetric", "SKEW-symmetric", "Hermitian"};

  const bool vector = !Below(4), array = !Below(3), pattern = !array && !Below(4), upper = !array && Below(2);
  const bool has_imaginary = PetscDefined(USE_COMPLEX) && !pattern && Below(2);
  const int  symmetry = vector ? GENERAL : Below(4), rows = 2 + Below(MOST_ROWS - 1), columns = vector ? 1 : rows;
  const int  count = array ? rows * columns : rows + Below(20);

  *length   = vector ? rows : 0;
  f->length = 0;
  PutWord(f, ANY("%%MatrixMarket matrix ", "\xEF\xBB\xBF%%MATRIXMARKET\tMatrix "));
  PutWord(f, array ? "array " : "coordinate ");
  PutWord(f, pattern ? "pattern " : has_imaginary ? "complex " : ANY("real ", "Integer "));
  PutWord(f, symmetries[symmetry]);
  EndLine(f);
  PutNumber(f, "%.0f", rows);
  PutNumber(f, "%.0f", columns);
  if (!array) PutNumber(f, "%.0f", count);
  for (int k = 0; k < count;) {
    const int  i = array ? k % rows : Below(rows), j = array ? k / rows : Below(columns);
    const bool on_skew_diagonal = symmetry == SKEW && i == j;
    const bool left_out = (symmetry != GENERAL && (upper ? i > j : i < j)) || (on_skew_diagonal && (array || pattern));

    if (array || !left_out) k++;
    if (left_out) continue;
    EndLine(f);
    if (!array) PutNumber(f, "%.0f", i + 1);
    if (!array) PutNumber(f, "%02.0f", j + 1);
    const PetscScalar value = pattern ? 1 : PutValue(f, has_imaginary, on_skew_diagonal);
    dense[i * columns + j] += value;
    if (symmetry != GENERAL && i != j)
      dense[j * columns + i] += symmetry == SKEW ? -value : symmetry == HERMITIAN ? PetscConj(value) : value;
  }
  if (Below(2)) EndLine(f);
}

static void Damage(File *f)
{
  if (!f->length) return;
  /* The header has the most ways to go wrong. */
  const size_t place = (size_t)Below(Below(2) ? f->length : PetscMin(f->length, 64));
  const char  *word =
    ANY("\n", "-", "0", "9", "%", "%n%s", "D", "e999", "nan", "2147483647", "18446744073709551617", " 1");
  const size_t rest = f->length - place, cut = 1 + (size_t)Below(PetscMin(rest, 12));

  switch (Below(5)) {
  case 0: f->length = place; break;
  case 1: f->bytes[place] = (char)Below(256); break;
  case 2: f->bytes[place] = (char)(f->bytes[place] ^ 1 << Below(8)); break;
  case 3:
    memmove(f->bytes + place, f->bytes + place + cut, rest - cut);
    f->length -= cut;
    break;
  default:
    memmove(f->bytes + place + strlen(word), f->bytes + place, rest);
    f->length = place;
    PutWord(f, word);
    f->length += rest;
  }
}

static PetscErrorCode Start(PetscInt *rounds)
{
  PetscInt seed = 1;

  PetscFunctionBeginUser;
  *rounds = 3000;
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-fuzz_rounds", rounds, NULL));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-fuzz_seed", &seed, NULL));
  generator[0] = 0;
  generator[1] = (unsigned short)seed;
  generator[2] = (unsigned short)(seed >> 16);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode RandomFilesReadBack(void)
{
  PetscInt rounds;

  PetscFunctionBeginUser;
  PetscCall(Start(&rounds));
  for (PetscInt round = 0; round < rounds; round++) {
    PetscScalar expected[MOST_ROWS * MOST_ROWS] = {0}, dense[MOST_ROWS * MOST_ROWS] = {0};
    PetscInt    length;
    File        f;
    const char *message;

    Invent(&f, &length, expected);
    PetscCall(PutBytes("fuzz", f.bytes, f.length));
    PetscCall(TryToRead("fuzz", length, dense, &message));
    EXPECT(!message, "Refused: %s", message);
    FOR_EACH (k, dense) EXPECT(dense[k] == expected[k], "Value %zu is wrong", k);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode DamagedFilesDoNoHarm(void)
{
  PetscInt rounds, refused = 0;
  File     binary;

  PetscFunctionBeginUser;
  PetscCall(Start(&rounds));
  PetscCall(SampleBinary(binary.bytes, &binary.length));
  for (PetscInt round = 0; round < rounds; round++) {
    PetscScalar dense[MOST_ROWS * MOST_ROWS] = {0};
    PetscInt    length                       = Below(2) ? 3 : 0;
    File        f                            = binary;
    const char *message;

    if (Below(4)) Invent(&f, &length, dense);
    for (int k = Below(3); k >= 0; k--) Damage(&f);
    PetscCall(PutBytes("fuzz", f.bytes, f.length));
    PetscCall(TryToRead("fuzz", length, dense, &message));
    refused += message != NULL;
  }
  EXPECT(refused > rounds / 2 && refused < rounds, "%d refusals show that the damage is all of one kind", (int)refused);
  PetscFunctionReturn(PETSC_SUCCESS);
}

const Test fuzz_tests[] = {
  {"random_files_read_back", RandomFilesReadBack}, {"damaged_files_do_no_harm", DamagedFilesDoNoHarm}, {NULL, NULL}};
