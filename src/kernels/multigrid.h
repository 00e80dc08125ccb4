/* Rows that give a multigrid level its numbers, and that solve the last. Items are scalar rows. */
#pragma once
#include "kernels/aggregate.h"
#include "kernels/apply.h"
#include "kernels/factor.h"

/* Rounding in the Galerkin products leaves this much, relative to a row's magnitude, where there should be nothing. */
#define GALERKIN_NOISE ((KSPGPU_SINGLE ? 64 : 4096) * REAL_EPSILON)

ROW Scalar Phase(Scalar v)
{
  return IsZero(v) ? ONE : v / Abs(v);
}

/* The vectors here hold real numbers, except `weight`. They are Scalars so that a halo can move them. */
typedef struct {
  Csr     matrix;
  Scalar *magnitude; /* what the diagonal entry would be if nothing had cancelled in the products that made it */
  Scalar *root;      /* of the diagonal entry */
  Scalar *weight;
  int     finest;
} WeighArgs;
typedef WeighArgs RootDiagonalArgs, WeighRowsArgs;

/* A coarse unknown that stands for nothing, or for a null vector, has only noise on its diagonal. It is pinned. */
ROW void RootDiagonal(const RootDiagonalArgs *a, Item item)
{
  const ScalarRow row  = RowOf(&a->matrix, item.i);
  const int       t    = PlaceIn(row, item.i);
  const Real      size = t < 0 ? 0 : Abs(row.value[t]), given = a->finest ? size : REAL_PART(a->magnitude[item.i]);
  const Real      scale = given > 0 ? given : 1;
  const bool      lost  = size <= GALERKIN_NOISE * given;
  if (lost && t >= 0 && !a->finest) row.value[t] = MAKE_SCALAR(scale, 0);
  a->magnitude[item.i] = MAKE_SCALAR(scale, 0);
  a->root[item.i]      = MAKE_SCALAR(Sqrt(lost ? scale : size), 0);
}

/* l1-Jacobi, on the matrix scaled to a unit diagonal. If A is positive definite, the eigenvalues of W A lie in (0, 1],
   so no smoother needs an estimate of them. */
ROW void WeighRows(const WeighRowsArgs *a, Item item)
{
  const ScalarRow row = RowOf(&a->matrix, item.i);
  Real            sum = 0;
  for (int t = item.lane; t < row.length; t += item.lanes)
    sum += Abs(row.value[t]) / REAL_PART(a->root[ScalarColumn(row, t)]);
  sum = LaneSumReal(item, sum) * REAL_PART(a->root[item.i]);
  if (!item.lane) a->weight[item.i] = Conj(Phase(ElementOf(&a->matrix, item.i, item.i))) / (sum > 0 ? sum : 1);
}

typedef struct {
  Csr           restrictor;
  const Scalar *fine;
  Scalar       *coarse;
} RestrictMagnitudesArgs;

ROW void RestrictMagnitudes(const RestrictMagnitudesArgs *a, Item item)
{
  const ScalarRow row = RowOf(&a->restrictor, item.i);
  Real            sum = 0;
  for (int t = item.lane; t < row.length; t += item.lanes)
    sum += Abs2(row.value[t]) * REAL_PART(a->fine[ScalarColumn(row, t)]);
  sum = LaneSumReal(item, sum);
  if (!item.lane) a->coarse[item.i] = MAKE_SCALAR(sum, 0);
}

/* Turns A T into P = T - damping W A T. With `kept`, A was a scalar matrix less its weak entries. Those go to its
   diagonal here, which keeps its row sums, and W is that of the result. */
typedef struct {
  Csr            matrix, tentative, prolongator;
  const uint8_t *kept;
  const Scalar  *weight;
  Real           damping;
} SmoothProlongatorArgs;

ROW void SmoothProlongator(const SmoothProlongatorArgs *a, Item item)
{
  const Csr      *A = &a->matrix;
  const ScalarRow p = RowOf(&a->prolongator, item.i), t = RowOf(&a->tentative, item.i);
  Scalar          weight = a->weight[item.i], dropped = ZERO;
  if (a->kept) {
    Scalar diagonal = ZERO;
    Real   others   = 0;
    for (int e = A->start[item.i] + item.lane; e < A->start[item.i + 1]; e += item.lanes)
      if (!a->kept[e]) dropped += A->value[e];
      else if (A->column[e] == item.i) diagonal = A->value[e];
      else others += Abs(A->value[e]);
    dropped        = LaneSum(item, dropped);
    diagonal       = LaneSum(item, diagonal) + dropped;
    const Real sum = Abs(diagonal) + (Real)fmax(Abs(diagonal), LaneSumReal(item, others));
    weight         = sum > 0 ? Phase(weight) / sum : ZERO;
  }
  weight *= a->damping;
  for (int k = item.lane; k < p.length; k += item.lanes) {
    const int    own   = t.length ? ScalarColumn(p, k) - ScalarColumn(t, 0) : -1;
    const Scalar given = own >= 0 && own < t.length ? t.value[own] : ZERO;
    p.value[k]         = given - weight * (p.value[k] + dropped * given);
  }
}

/* to = diag(left) M diag(right)^-1, where a null vector is ones. */
typedef struct {
  Csr           matrix;
  const Scalar *left, *right;
  Scalar       *to;
  int          *wide;
} ScaleMatrixArgs;

ROW void ScaleMatrix(const ScaleMatrixArgs *a, Item item)
{
  const ScalarRow row  = RowOf(&a->matrix, item.i);
  const Scalar    left = a->left ? a->left[item.i] : ONE;
  Scalar         *to   = a->to + (row.value - a->matrix.value);
  for (int t = item.lane; t < row.length; t += item.lanes)
    to[t] = CheckedForRange((a->right ? left / a->right[ScalarColumn(row, t)] : left) * row.value[t], a->wide);
}

/* Gauss-Jordan inversion, a step at a time from one dense matrix to another. Taking the largest diagonal entry first
   leaves those of a singular matrix that are lost in the noise to the last. They are pinned, which gives a generalized
   inverse. Items are entries, except where the pivot is chosen. */
typedef struct {
  Csr           matrix;
  const Scalar *magnitude;
  Scalar       *from, *to;
  int          *pivot;
  uint8_t      *taken;
} DenseArgs;
typedef DenseArgs MakeDenseArgs, ChoosePivotArgs, InvertDenseArgs;

ROW void MakeDense(const MakeDenseArgs *a, Item item)
{
  const int n   = a->matrix.rows * a->matrix.bs;
  a->to[item.i] = ElementOf(&a->matrix, item.i / n, item.i % n);
}

ROW void ChoosePivot(const ChoosePivotArgs *a, Item item)
{
  const int n    = a->matrix.rows * a->matrix.bs;
  uint64_t  best = 0;
  for (int p = item.lane; p < n; p += item.lanes) {
    const uint64_t offer = a->taken[p] ? 0 : Offer(Abs(a->from[p * n + p]) / REAL_PART(a->magnitude[p]), p);
    if (offer > best) best = offer;
  }
  const int chosen = BestOffer(item, best);
  if (item.lane) return;
  *a->pivot        = chosen;
  a->taken[chosen] = true;
}

ROW void InvertDense(const InvertDenseArgs *a, Item item)
{
  const int n = a->matrix.rows * a->matrix.bs, i = item.i / n, j = item.i % n, p = *a->pivot;
  Scalar    pivot = a->from[p * n + p];
  if (Abs(pivot) <= GALERKIN_NOISE * REAL_PART(a->magnitude[p]))
    pivot = Phase(ElementOf(&a->matrix, p, p)) * a->magnitude[p];
  const Scalar top = (j == p ? ONE : a->from[p * n + j]) / pivot;
  a->to[item.i]    = i == p ? top : (j == p ? ZERO : a->from[item.i]) - a->from[i * n + p] * top;
}

/* out = M in, for a dense M. */
typedef struct {
  Operands      v;
  const Scalar *matrix;
  int64_t       columns;
} DenseProductArgs;

ROW void DenseProduct(const DenseProductArgs *a, Item item)
{
  const Scalar *row = a->matrix + item.i * a->columns, operand = DotOperand(&a->v, item.i);
  Scalar        out = ZERO;
  for (int j = item.lane; j < (int)a->columns; j += item.lanes) out += row[j] * a->v.in[j];
  out = LaneSum(item, out);
  if (item.lane) return;
  a->v.out[item.i] = out;
  AddDots(item, operand, out);
}
