/* The readers and the writer. */
#include "tests.h"
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define BANNER  "%%MatrixMarket matrix "
#define GENERAL BANNER "coordinate real general\n"

#if defined(PETSC_USE_REAL_SINGLE)
  #define HUGE_ENTRY "1 1 3e38\n"
#else
  #define HUGE_ENTRY "1 1 1e308\n"
#endif

static PetscErrorCode Expand(const Csr *csr, PetscScalar *dense)
{
  const PetscInt n = csr->rows;

  PetscFunctionBeginUser;
  if (n <= MOST_ROWS) PetscCall(PetscArrayzero(dense, n * n));
  EXPECT(n > 0 && csr->start[0] == 0, "The rows do not start at 0");
  for (PetscInt i = 0; i < n; i++) {
    bool has_diagonal = false;

    for (PetscInt k = csr->start[i], before = -1; k < csr->start[i + 1]; before = csr->column[k++]) {
      EXPECT(csr->column[k] > before && csr->column[k] < n, "Row %d is not sorted within range", (int)i);
      has_diagonal = has_diagonal || csr->column[k] == i;
      if (n <= MOST_ROWS) dense[i * n + csr->column[k]] = csr->value[k];
    }
    EXPECT(has_diagonal, "Row %d has no diagonal", (int)i);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode TryToRead(const char *name, PetscInt length, PetscScalar *dense, const char **message)
{
  Csr csr = {0};

  PetscFunctionBeginUser;
  PetscCall(PetscPushErrorHandler(ErrorHandler, NULL));
#if PetscDefined(USE_DEBUG)
  const int depth = petscstack.currentsize;
#endif
  const PetscErrorCode error = length ? ReadVector(name, length, dense) : ReadMatrix(name, &csr);
#if PetscDefined(USE_DEBUG)
  /* Each error leaves frames on PETSc's record of the stack, and its allocator crashes once that overflows. */
  petscstack.currentsize = depth;
#endif
  PetscCall(PetscPopErrorHandler());
  *message = error ? ErrorText() : NULL;
  EXPECT(!error || !strncmp(*message, name, strlen(name)), "The message does not start with the file: %s", *message);
  if (!error && !length) PetscCall(Expand(&csr, dense));
  PetscCall(CsrDestroy(&csr));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ExpectValues(const char *name, PetscInt length, int count, const PetscScalar *expected)
{
  PetscScalar dense[MOST_ROWS * MOST_ROWS] = {0};
  const char *message                      = NULL;

  PetscFunctionBeginUser;
  PetscCall(TryToRead(name, length, dense, &message));
  EXPECT(!message, "Refused: %s", message);
  for (int k = 0; k < count; k++) EXPECT(dense[k] == expected[k], "Value %d is wrong", k);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ExpectRefusal(const char *name, PetscInt length, const char *expected)
{
  PetscScalar dense[MOST_ROWS * MOST_ROWS];
  const char *message = NULL;

  PetscFunctionBeginUser;
  PetscCall(TryToRead(name, length, dense, &message));
  EXPECT(message && strstr(message, expected), "Expected \"%s\", got \"%s\"", expected, message ? message : "success");
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadsEveryKind(void)
{
  const struct {
    PetscInt    length;
    PetscScalar values[4];
    const char *text;
  } cases[] = {
    {0, {1, 2, 0, 7}, GENERAL "2 2 5\n2 2 3\n1 2 2\n2 1 0\n1 1 1\n2 2 4"},
    {0, {1, 2, 2, 0}, BANNER "coordinate integer symmetric\n2 2 2\n1 1 1\n2 1 2\n"},
    {0, {0, 2, 2, 0}, BANNER "coordinate double symmetric\n2 2 1\n1 2 2\n"},
    {0, {0, -3, 3, 0}, BANNER "coordinate real skew-symmetric\n2 2 1\n2 1 3\n"},
    {0, {0, 1, 1, 1}, BANNER "coordinate pattern symmetric\n2 2 2\n2 1\n2 2"},
    {0, {1, 3, 2, 4}, BANNER "array real general\n2 2\n1\n2\n3\n4\n"},
    {0, {1, 2, 2, 3}, BANNER "array real hermitian\n2 2\n1\n2\n3\n"},
    {0,
     {150, 0, 0, -0.25},
     "\xEF\xBB\xBF%%matrixmarket MATRIX Coordinate REAL General\r\n% 100%s\r\n\r\n \t2\t2 2\r\n\r\n"
     "1 1 1.5D+02\r\n  % more\r\n2 2 -2.5d-1 % last\r\n\r\n"},
    {4, {1, 2, 3, 4}, BANNER "array unsigned-integer general\n4 1\n1\n2\n3\n4\n"},
    {4, {1, -25, 0.5, (PetscReal)0.1e-100}, BANNER "array real general\n4 1\n0.1+001\n-.25+002\n5.-001\n0.1-100\n"},
    {4, {1, 0, 3, 4}, BANNER "array real general\n4 1\n1\n0\n3\n4\n"},
    {4, {1, 2, 3, 4}, BANNER "array integer general\n1 4\n1\n2\n3\n4\n"},
    {4, {0, 5, 0, 1}, GENERAL "4 1 3\n4 1 1\n2 1 2\n2 1 3\n"},
    {4, {0, 0, 0, 0}, GENERAL "4 1 0\n"},
    {4, {0, 0, 9, 0}, "%MatrixMarket vector coordinate real general\n4 1\n3 9\n"},
#if defined(PETSC_USE_COMPLEX)
    {0, {1, 2 - 3 * PETSC_i, 2 + 3 * PETSC_i, 0}, BANNER "coordinate complex hermitian\n2 2 2\n1 1 1 0\n2 1 2 3\n"},
    {0, {0, 2 + 3 * PETSC_i, 2 + 3 * PETSC_i, 0}, BANNER "coordinate complex symmetric\n2 2 1\n2 1 2 3\n"},
#endif
  };

  PetscFunctionBeginUser;
  FOR_EACH (k, cases) {
    PetscCall(PutText("a.mtx", cases[k].text));
    PetscCall(ExpectValues("a.mtx", cases[k].length, 4, cases[k].values));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode RefusesWithLineAndCause(void)
{
  static const struct {
    PetscInt    length;
    const char *text, *message;
  } cases[] = {
    {0, "", "a.mtx: the file is empty"},
    {0, "2 2 2\n", ":1: no %%MatrixMarket banner"},
    {0, BANNER "coordinate real\n", ":1: the line ends before the symmetry"},
    {0, BANNER "coordinate %n%s\033 general\n", ":1: unknown field \"%n%s?\""},
    {0, BANNER "array pattern general\n", ":1: an array cannot be a pattern"},
    {0, GENERAL "% nothing\n", ":2: the file ends before the sizes"},
    {0, GENERAL "2 3 2\n1 1 1\n2 2 1\n", ":2: the matrix is 2 x 3, which is not square"},
    {0, GENERAL "0 0 0\n", ":2: the matrix has no rows"},
    {0, GENERAL "-2 -2 0\n", ":2: the number of rows -2 is outside"},
    {0, GENERAL "2 2 99999999999999999999\n", ":2: the number of entries 99999999999999999999 is outside"},
    {0, GENERAL "2 2 2000000000\n1 1 1\n", ":2: the header claims 2000000000 entries, more than the remaining 6 bytes"},
    {0, BANNER "array real general\n2000000000 2000000000\n", ":2: the header claims 4000000000000000000 entries"},
    {0, GENERAL "2000000000 2000000000 1\n1 1 1\n", ":2: the header claims 2000000000 rows"},
    {0, GENERAL "2 2 3\n1 1 1.00000\n2 2 1.00000\n", ":4: the file ends after 2 of 3 entries"},
    {0, GENERAL "2 2 2\n1 1 1.00000\n2 2", ":4: the line ends before the value"},
    {0, GENERAL "1 1 1\n1 1 1\n1 1 1\n", ":4: more entries than the header's 1"},
    {0, GENERAL "2 2 2\n1 1 1\n3 2 1\n", ":4: the row 3 is outside 1 to 2"},
    {0, GENERAL "2 2 2\n1 0 1\n2 2 1\n", ":3: the column 0 is outside 1 to 2"},
    {0, GENERAL "1 1 1\n1.0 1 1\n", ":3: the row \"1.0\" is not an integer"},
    {0, GENERAL "1 1 1\n1 1 1,5\n", ":3: the value \"1,5\" is not a number"},
    {0, GENERAL "1 1 1\n1 1 1.5D\n", ":3: the value \"1.5D\" is not a number"},
    {0, GENERAL "1 1 1\n1 1 1-2.5\n", ":3: the value \"1-2.5\" is not a number"},
    {0, BANNER "array real general\r1 1\r1\r", ":1: the lines end in CR alone"},
    {0, GENERAL "1 1 2\n" HUGE_ENTRY HUGE_ENTRY, "a.mtx: a sum of repeated entries is not finite"},
    {1, GENERAL "1 1 2\n" HUGE_ENTRY HUGE_ENTRY, "a.mtx: a sum of repeated entries is not finite"},
    {0, GENERAL "1 1 1\n1 1 nan\n", ":3: the value nan is not finite"},
    {0, GENERAL "1 1 1\n1 1 1e999\n", ":3: the value 1e999 is not finite"},
    {0, GENERAL "1 1 1\n1 1 1 2\n", ":3: expected the end of the line, not \"2\""},
    {0, BANNER "coordinate real symmetric\n2 2 2\n2 1 1\n1 2 1\n", ":4: a symmetric file has entries on both sides"},
    {0, BANNER "coordinate real skew-symmetric\n1 1 1\n1 1 1\n", ":3: a skew-symmetric matrix has a nonzero on its"},
    {2, BANNER "array real symmetric\n2 1\n1\n2\n3\n", ":2: the matrix is 2 x 1, so it cannot be symmetric"},
    {3, BANNER "array real general\n2 1\n1\n2\n", ":2: expected a vector of length 3, not 2 x 1"},
    {2, BANNER "array real general\n2 2\n1\n2\n3\n4\n", ":2: expected a vector of length 2, not 2 x 2"},
    {0, BANNER "coordinate complex general\n1 1 1\n1 1 1.00\n",
     PetscDefined(USE_COMPLEX) ? ":3: the line ends before the imaginary part" : ":1: the file is complex"},
  };
  static const char gzip[] = {0x1F, (char)0x8B, 8, 0, 0, 0};

  PetscFunctionBeginUser;
  FOR_EACH (k, cases) {
    PetscCall(PutText("a.mtx", cases[k].text));
    PetscCall(ExpectRefusal("a.mtx", cases[k].length, cases[k].message));
  }
  PetscCall(PutBytes("a.mtx", gzip, sizeof gzip));
  PetscCall(ExpectRefusal("a.mtx", 0, "is the file compressed"));
  PetscCall(ExpectRefusal(".", 0, "not a regular file"));
  PetscCall(ExpectRefusal("%s%n[|1|]${HOME}", 0, "cannot read"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static const PetscScalar sample_matrix[] = {1, 2, 0, 0, 3, 0, 4, 0, 5}, sample_vector[] = {6, 7, 8};

PetscErrorCode SampleBinary(char *bytes, size_t *length)
{
  PetscInt    start[] = {0, 2, 3, 5}, column[] = {0, 1, 1, 0, 2};
  PetscScalar value[] = {1, 2, 3, 4, 5}, rhs[] = {6, 7, 8};
  Mat         A;
  Vec         b;
  PetscViewer viewer;

  PetscFunctionBeginUser;
  PetscCall(MatCreateSeqAIJWithArrays(PETSC_COMM_SELF, 3, 3, start, column, value, &A));
  PetscCall(VecCreateSeqWithArray(PETSC_COMM_SELF, 1, 3, rhs, &b));
  PetscCall(PetscViewerBinaryOpen(PETSC_COMM_SELF, "sample.bin", FILE_MODE_WRITE, &viewer));
  PetscCall(MatView(A, viewer));
  PetscCall(VecView(b, viewer));
  PetscCall(PetscViewerDestroy(&viewer));
  PetscCall(VecDestroy(&b));
  PetscCall(MatDestroy(&A));
  FILE *file = fopen("sample.bin", "r");
  EXPECT(file, "Cannot open what PETSc wrote");
  *length = fread(bytes, 1, BINARY_ROOM, file);
  (void)fclose(file);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadsAndChecksBinaryFiles(void)
{
  const size_t integer = sizeof(PetscInt), matrix = 12 * integer + 5 * sizeof(PetscScalar);
  const struct {
    size_t      place;
    char        byte;
    const char *message;
  } damage[]                = {{integer - 1, 0, "neither a matrix nor a vector"},
                               {3 * integer - 1, 4, "3 x 4, which is not square"},
                               {3 * integer, 0x7F, "more than the remaining"},
                               {3 * integer, -1, "a negative size"},
                               {5 * integer - 1, 1, "the row lengths do not add up"},
                               {8 * integer - 1, 3, "the column 3 in row 0 is outside 0 to 2"},
                               {12 * integer, 0x7F, "a value in row 0 is not finite"},
                               {matrix, 1, "stray bytes follow the values"}};
  char   bytes[BINARY_ROOM] = {0};
  size_t length             = 0;

  PetscFunctionBeginUser;
  PetscCall(SampleBinary(bytes, &length));
  PetscCall(ExpectValues("sample.bin", 0, 9, sample_matrix));
  PetscCall(ExpectValues("sample.bin", 3, 3, sample_vector));
  PetscCall(ExpectRefusal("sample.bin", 4, "expected a vector of length 4"));
  PetscCall(PutBytes("a.bin", bytes + matrix, length - matrix));
  PetscCall(ExpectValues("a.bin", 3, 3, sample_vector));
  PetscCall(ExpectRefusal("a.bin", 0, "3 x 1, which is not square"));
  PetscCall(PutBytes("a.bin", bytes, matrix));
  PetscCall(ExpectValues("a.bin", 0, 9, sample_matrix));
  PetscCall(ExpectRefusal("a.bin", 3, "no vector follows the matrix"));
  for (size_t cut = 1; cut < matrix; cut++) {
    PetscCall(PutBytes("a.bin", bytes, cut));
    PetscCall(ExpectRefusal("a.bin", 0, cut < 4 * integer ? "ends in a header" : "more than the remaining"));
  }
  FOR_EACH (k, damage) {
    const char original = bytes[damage[k].place];

    bytes[damage[k].place] = damage[k].byte;
    PetscCall(PutBytes("a.bin", bytes, length));
    PetscCall(ExpectRefusal("a.bin", 0, damage[k].message));
    bytes[damage[k].place] = original;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode WritesWholeFilesOrNone(void)
{
  PetscScalar   values[] = {(PetscReal)1 / 3, -PETSC_MAX_REAL, 0, PETSC_MACHINE_EPSILON};
  struct rlimit before, small;
  glob_t        found;

  PetscFunctionBeginUser;
#if defined(PETSC_USE_COMPLEX)
  values[0] += PETSC_i / 7;
#endif
  PetscCall(WriteVector("x%n.mtx", 4, values));
  PetscCall(ExpectValues("x%n.mtx", 4, 4, values));

  /* As on a full disk, the next write stops part of the way. */
  EXPECT(!getrlimit(RLIMIT_FSIZE, &before) && signal(SIGXFSZ, SIG_IGN) != SIG_ERR, "Cannot limit files");
  small = (struct rlimit){50, before.rlim_max};
  EXPECT(!setrlimit(RLIMIT_FSIZE, &small), "Cannot limit files");
  const PetscErrorCode error = WriteVector("x%n.mtx", 3, values);
  EXPECT(!setrlimit(RLIMIT_FSIZE, &before), "Cannot lift the limit");
  EXPECT(error && strstr(ErrorText(), "x%n.mtx: cannot write"), "The failure went unnoticed");
  PetscCall(ExpectValues("x%n.mtx", 4, 4, values));
  PetscCall(WriteCheck("y.mtx"));
  EXPECT(glob("*.part", 0, NULL, &found) == GLOB_NOMATCH && access("y.mtx", F_OK), "A draft was left behind");
  PetscFunctionReturn(PETSC_SUCCESS);
}

const Test file_tests[] = {{"reads_every_kind", ReadsEveryKind},
                           {"refuses_with_line_and_cause", RefusesWithLineAndCause},
                           {"reads_and_checks_binary_files", ReadsAndChecksBinaryFiles},
                           {"writes_whole_files_or_none", WritesWholeFilesOrNone},
                           {NULL, NULL}};
