/* Triangular solves by cuSPARSE's SpSV. */
#include "exec/cuda/gpu.h"

#define CallSparse(call)                                                                                               \
  do {                                                                                                                 \
    const cusparseStatus_t status = (call);                                                                            \
    PetscCheck(status == CUSPARSE_STATUS_SUCCESS, PETSC_COMM_SELF, PETSC_ERR_GPU, "cuSPARSE error %s (%s) in %s",      \
               cusparseGetErrorName(status), cusparseGetErrorString(status), #call);                                   \
  } while (0)

static const cudaDataType SCALAR_TYPE =
  KSPGPU_COMPLEX ? (KSPGPU_SINGLE ? CUDA_C_32F : CUDA_C_64F) : (KSPGPU_SINGLE ? CUDA_R_32F : CUDA_R_64F);
static const Scalar one = 1;

typedef struct {
  cusparseDnVecDescr_t in, out;
  struct {
    cusparseSpMatDescr_t matrix;
    cusparseSpSVDescr_t  analysis;
    char                *work;
  } triangle[2];
} Spsv;

/* The arguments that SpSV's three phases share. */
#define PROBLEM(s, upper)                                                                                              \
  gpu.sparse, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, (s)->triangle[upper].matrix, (s)->in, (s)->out, SCALAR_TYPE,     \
    CUSPARSE_SPSV_ALG_DEFAULT, (s)->triangle[upper].analysis

/* Both triangles are views of the whole matrix: SpSV passes over the entries on the other side. */
static PetscErrorCode Analyse(Arena *arena, const Csr *A, Spsv *s, int upper)
{
  cusparseFillMode_t fill = upper ? CUSPARSE_FILL_MODE_UPPER : CUSPARSE_FILL_MODE_LOWER;
  cusparseDiagType_t unit = CUSPARSE_DIAG_TYPE_UNIT;
  size_t             bytes;

  PetscFunctionBegin;
  CallSparse(cusparseCreateCsr(&s->triangle[upper].matrix, A->rows, A->rows, A->entries, A->start, A->column, A->value,
                               CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, SCALAR_TYPE));
  CallSparse(cusparseSpMatSetAttribute(s->triangle[upper].matrix, CUSPARSE_SPMAT_FILL_MODE, &fill, sizeof fill));
  CallSparse(cusparseSpMatSetAttribute(s->triangle[upper].matrix, CUSPARSE_SPMAT_DIAG_TYPE, &unit, sizeof unit));
  CallSparse(cusparseSpSV_createDescr(&s->triangle[upper].analysis));
  CallSparse(cusparseSpSV_bufferSize(PROBLEM(s, upper), &bytes));
  PetscCall(DeviceNew(arena, bytes, &s->triangle[upper].work));
  CallSparse(cusparseSpSV_analysis(PROBLEM(s, upper), s->triangle[upper].work));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Refresh(Arena *arena, LibrarySolve *solve)
{
  Spsv *s = solve->library;

  PetscFunctionBegin;
  if (!solve->matrix.rows) PetscFunctionReturn(PETSC_SUCCESS);
  ON_GPU();
  if (s) {
    for (int upper = 0; upper < 2; upper++)
#if CUSPARSE_VERSION >= 12100
      CallSparse(cusparseSpSV_updateMatrix(gpu.sparse, s->triangle[upper].analysis, solve->matrix.value,
                                           CUSPARSE_SPSV_UPDATE_GENERAL));
#else
      CallSparse(cusparseSpSV_analysis(PROBLEM(s, upper), s->triangle[upper].work));
#endif
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  if (!gpu.sparse) CallSparse(cusparseCreate(&gpu.sparse));
  CallSparse(cusparseSetStream(gpu.sparse, gpu.stream));
  PetscCall(PetscNew(&s));
  solve->library = s;
  CallSparse(cusparseCreateDnVec(&s->in, solve->matrix.rows, solve->in, SCALAR_TYPE));
  CallSparse(cusparseCreateDnVec(&s->out, solve->matrix.rows, solve->out, SCALAR_TYPE));
  for (int upper = 0; upper < 2; upper++) PetscCall(Analyse(arena, &solve->matrix, s, upper));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Solve(Exec *exec, const LibrarySolve *solve, PetscBool upper)
{
  const Spsv *s = solve->library;

  PetscFunctionBegin;
  (void)exec;
  ON_GPU();
  if (s) CallSparse(cusparseSpSV_solve(PROBLEM(s, upper ? 1 : 0)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Destroy(Exec *exec, LibrarySolve *solve)
{
  Spsv *s = solve->library;

  PetscFunctionBegin;
  (void)exec;
  if (!s) PetscFunctionReturn(PETSC_SUCCESS);
  ON_GPU();
  for (int upper = 0; upper < 2; upper++) {
    if (s->triangle[upper].analysis) CallSparse(cusparseSpSV_destroyDescr(s->triangle[upper].analysis));
    if (s->triangle[upper].matrix) CallSparse(cusparseDestroySpMat(s->triangle[upper].matrix));
  }
  if (s->in) CallSparse(cusparseDestroyDnVec(s->in));
  if (s->out) CallSparse(cusparseDestroyDnVec(s->out));
  PetscCall(PetscFree(solve->library));
  PetscFunctionReturn(PETSC_SUCCESS);
}

void GpuSolveOperations(Backend *backend)
{
  backend->solve_library = "cuSPARSE SpSV";
  backend->solve_update  = Refresh;
  backend->solve         = Solve;
  backend->solve_destroy = Destroy;
}
