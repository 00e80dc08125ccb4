/* Reads Matrix Market files: a banner, a line of sizes, and a line for each entry. */
#include "files.h"
#include <errno.h>
#include <strings.h>

/* The words of the banner, in the order of their enums. */
static const char *const objects[]    = {"matrix", "vector", NULL};
static const char *const formats[]    = {"coordinate", "array", NULL};
static const char *const fields[]     = {"real", "double", "integer", "unsigned-integer", "complex", "pattern", NULL};
static const char *const symmetries[] = {"general", "symmetric", "skew-symmetric", "hermitian", NULL};

enum { MATRIX, VECTOR };
enum { COORDINATE, ARRAY };
enum { REAL, DOUBLE, INTEGER, UNSIGNED, COMPLEX, PATTERN };
enum { GENERAL, SYMMETRIC, SKEW, HERMITIAN };

typedef struct {
  int       object, format, field, symmetry;
  long long rows, columns, count;
} Header;

static bool IsBlank(char c)
{
  return c == ' ' || (c >= '\t' && c <= '\r');
}

static void SkipBlanks(Input *in)
{
  while (IsBlank(*in->at)) in->at++;
}

/* Cuts the next word out of the line. It is empty at the line's end. */
static char *NextWord(Input *in)
{
  SkipBlanks(in);
  char *word = in->at;
  while (*in->at && !IsBlank(*in->at)) in->at++;
  if (*in->at) *in->at++ = '\0';
  return word;
}

/* Passes over blank lines, and over comments unless the banner is wanted. */
static PetscErrorCode NextLine(Input *in, bool banner, bool *found)
{
  static const char byte_order_mark[] = "\xEF\xBB\xBF";

  PetscFunctionBeginUser;
  for (*found = false; !*found;) {
    const ssize_t length = getline(&in->text, &in->room, in->file);
    REQUIRE_OF(in, length >= 0 || feof(in->file), "cannot read: %s", strerror(errno));
    if (length < 0) break;
    in->line++;
    in->at = in->text;
    REQUIRE_OF(in, strlen(in->text) == (size_t)length, "not plain text; is the file compressed, damaged or UTF-16?");
    if (in->line == 1 && !strncmp(in->at, byte_order_mark, strlen(byte_order_mark))) in->at += strlen(byte_order_mark);
    SkipBlanks(in);
    *found = *in->at && (banner || *in->at != '%');
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode EndLine(Input *in)
{
  const char *word = NextWord(in);

  PetscFunctionBeginUser;
  REQUIRE_OF(in, !*word || *word == '%', "expected the end of the line, not \"%.40s\"", word);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadWord(Input *in, const char *what, char **word)
{
  PetscFunctionBeginUser;
  *word = NextWord(in);
  REQUIRE_OF(in, **word, "the line ends before the %s", what);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadKeyword(Input *in, const char *what, const char *const *names, int *choice)
{
  char *word;

  PetscFunctionBeginUser;
  PetscCall(ReadWord(in, what, &word));
  for (*choice = 0; names[*choice] && strcasecmp(word, names[*choice]) != 0;) ++*choice;
  REQUIRE_OF(in, names[*choice], "unknown %s \"%.40s\"", what, word);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadInteger(Input *in, const char *what, long long least, long long most, long long *value)
{
  char *word, *end;

  PetscFunctionBeginUser;
  PetscCall(ReadWord(in, what, &word));
  *value = strtoll(word, &end, 10);
  REQUIRE_OF(in, !*end, "the %s \"%.40s\" is not an integer", what, word);
  REQUIRE_OF(in, *value >= least && *value <= most, "the %s %.40s is outside %lld to %lld", what, word, least, most);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadReal(Input *in, const char *what, PetscReal *value)
{
  char *word, *end, respelt[256];

  PetscFunctionBeginUser;
  PetscCall(ReadWord(in, what, &word));
  double number = strtod(word, &end);
  /* Fortran's exponent has a D, or no letter if it has three digits. */
  const bool has_d = *end == 'D' || *end == 'd';
  if (has_d || ((*end == '+' || *end == '-') && strlen(end + 1) == 3)) {
    if (snprintf(respelt, sizeof respelt, "%.*se%s", (int)(end - word), word, end + has_d) < (int)sizeof respelt)
      number = strtod(respelt, &end);
  }
  REQUIRE_OF(in, !*end, "the %s \"%.40s\" is not a number", what, word);
  REQUIRE_OF(in, fabs(number) <= PETSC_MAX_REAL, "the %s %.40s is not finite in this PETSc's precision", what, word);
  *value = (PetscReal)number;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadValue(Input *in, int field, PetscScalar *value)
{
  PetscReal real = 1;

  PetscFunctionBeginUser;
  if (field != PATTERN) PetscCall(ReadReal(in, "value", &real));
  *value = real;
#if defined(PETSC_USE_COMPLEX)
  PetscReal imaginary = 0;
  if (field == COMPLEX) PetscCall(ReadReal(in, "imaginary part", &imaginary));
  *value = PetscCMPLX(real, imaginary);
#endif
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadBanner(Input *in, Header *h)
{
  bool found;

  PetscFunctionBeginUser;
  PetscCall(NextLine(in, true, &found));
  const char *after_cr = found ? in->at + strcspn(in->at, "\r") : "";
  const bool  cr_only  = after_cr[strspn(after_cr, " \t\r\n")] != '\0';
  const char *word     = found ? NextWord(in) : "";
  REQUIRE_OF(in, !strcasecmp(word + strspn(word, "%"), "MatrixMarket"),
             "no %%%%MatrixMarket banner, and not a PETSc binary file");
  REQUIRE_OF(in, !cr_only, "the lines end in CR alone; convert them to LF");
  PetscCall(ReadKeyword(in, "object", objects, &h->object));
  PetscCall(ReadKeyword(in, "format", formats, &h->format));
  PetscCall(ReadKeyword(in, "field", fields, &h->field));
  PetscCall(ReadKeyword(in, "symmetry", symmetries, &h->symmetry));
  PetscCall(EndLine(in));
  REQUIRE_OF(in, h->field != COMPLEX || PetscDefined(USE_COMPLEX), "the file is complex, but this PETSc is real");
  REQUIRE_OF(in, h->field != PATTERN || h->format != ARRAY, "an array cannot be a pattern");
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadSizes(Input *in, Header *h)
{
  bool found;

  PetscFunctionBeginUser;
  PetscCall(NextLine(in, false, &found));
  REQUIRE_OF(in, found, "the file ends before the sizes");
  h->columns = 1;
  PetscCall(ReadInteger(in, "number of rows", 0, INT32_MAX, &h->rows));
  if (h->object == MATRIX) PetscCall(ReadInteger(in, "number of columns", 0, INT32_MAX, &h->columns));
  if (h->format == COORDINATE) PetscCall(ReadInteger(in, "number of entries", 0, INT32_MAX, &h->count));
  else if (h->symmetry == GENERAL) h->count = h->rows * h->columns;
  else h->count = h->rows * (h->symmetry == SKEW ? h->rows - 1 : h->rows + 1) / 2;
  PetscCall(EndLine(in));
  REQUIRE_OF(in, h->symmetry == GENERAL || h->rows == h->columns, "the matrix is %lld x %lld, so it cannot be %s",
             h->rows, h->columns, symmetries[h->symmetry]);

  /* Each number takes a digit and a separator, except that the file need not end in one. */
  const int       indices = h->format == ARRAY ? 0 : h->object == MATRIX ? 2 : 1;
  const int       numbers = indices + (h->field == COMPLEX ? 2 : h->field != PATTERN);
  const long long left    = in->bytes - ftello(in->file);
  REQUIRE_OF(in, 2.0 * numbers * (double)h->count <= (double)left + 1,
             "the header claims %lld entries, more than the remaining %lld bytes can hold", h->count, left);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* An array goes down each column in turn. Unless it is general, it leaves out what lies above the diagonal. */
static long long FirstRow(const Header *h, long long column)
{
  return h->symmetry == GENERAL ? 1 : column + (h->symmetry == SKEW);
}

static PetscErrorCode ReadPosition(Input *in, const Header *h, long long *row, long long *column)
{
  PetscFunctionBeginUser;
  if (h->format == COORDINATE) {
    PetscCall(ReadInteger(in, "row", 1, h->rows, row));
    if (h->object == MATRIX) PetscCall(ReadInteger(in, "column", 1, h->columns, column));
  } else if (++*row > h->rows) *row = FirstRow(h, ++*column);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* `side` is the sign of row - column in the entries so far. Mirroring both triangles would double them unnoticed. */
static PetscErrorCode Mirror(Input *in, int symmetry, PetscInt row, PetscInt column, PetscScalar value, int *side)
{
  PetscFunctionBeginUser;
  if (row == column) {
    REQUIRE_OF(in, symmetry != SKEW || value == 0, "a skew-symmetric matrix has a nonzero on its diagonal");
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  const int sign = row > column ? 1 : -1;
  REQUIRE_OF(in, sign != -*side, "a %s file has entries on both sides of the diagonal", symmetries[symmetry]);
  *side = sign;
  EntriesAdd(&in->entries, column, row, symmetry == SKEW ? -value : symmetry == HERMITIAN ? PetscConj(value) : value);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MarketRead(Input *in)
{
  Header h;
  bool   found;
  int    side = 0;

  PetscFunctionBeginUser;
  PetscCall(ReadBanner(in, &h));
  PetscCall(ReadSizes(in, &h));
  PetscCall(InputAllocate(in, h.rows, h.columns, h.symmetry == GENERAL ? h.count : 2 * h.count));
  for (long long k = 0, column = 1, row = FirstRow(&h, column) - 1; k < h.count; k++) {
    PetscScalar value = 0;

    PetscCall(NextLine(in, false, &found));
    REQUIRE_OF(in, found, "the file ends after %lld of %lld entries", k, h.count);
    PetscCall(ReadPosition(in, &h, &row, &column));
    PetscCall(ReadValue(in, h.field, &value));
    PetscCall(EndLine(in));
    if (h.format == ARRAY && value == 0) continue;
    const PetscInt i = (PetscInt)row - 1, j = (PetscInt)column - 1;
    EntriesAdd(&in->entries, i, j, value);
    if (h.symmetry != GENERAL) PetscCall(Mirror(in, h.symmetry, i, j, value, &side));
  }
  PetscCall(NextLine(in, false, &found));
  REQUIRE_OF(in, !found, "more entries than the header's %lld", h.count);
  PetscFunctionReturn(PETSC_SUCCESS);
}
