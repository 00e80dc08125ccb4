/* Conjugate gradients with the product folded into the two sweeps of a real Cholesky factorization of scalars.

   The symmetric matrix A lies beside the factors, on their columns. With y = (I + L)^-1 r and q = (I + U) p,

     backward:  x += alpha p;  q = D^-1 y + beta q;  p = (I + U)^-1 q;  u = (the upper triangle of A) p
     forward:   r -= alpha (u + (the rest of A) p);  y = (I + L)^-1 r

   and p.Ap comes from the upper triangle alone, so each sweep gives the coefficient that the other needs. A pass reads
   each column once, not twice, and the matrix's values stream in while rows wait for each other. Only q follows a
   recurrence of its own, so r stays as close to b - A x as in the plain method. */
#pragma once
#include "kernels/apply.h"

typedef struct {
  Slices        factor;
  const Scalar *matrix;          /* A's values in the factor's slices */
  const Scalar *diagonal, *left; /* of each row of A: its diagonal entry, and the sum of those before it */
  const Scalar *inverse;
  const Scalar *alpha, *beta;
  Scalar       *x, *r, *p, *q, *u;
  Scalar       *y, *fresh; /* what the rows wait for: each sweep leaves the other's pending. `fresh` is the new p. */
} FoldedArgs;
typedef FoldedArgs FoldedForwardArgs, FoldedBackwardArgs;

/* Sums r.r and r.z. */
ROW void FoldedForward(const FoldedForwardArgs *a, Item item)
{
  const int    i     = item.i;
  const Span   span  = SpanOf(&a->factor, 1, i);
  const Scalar alpha = *a->alpha, rest = a->r[i] - alpha * a->u[i], inverse = a->inverse[i];
  Beside       lower = {a->matrix, a->p, false, ZERO, ZERO};
  item.variant       = COMPACT_SCALARS;
  const Scalar sum   = LaneSum(item, SpanTimes(&a->factor, 1, span, item, a->y, true, &lower));
  const Scalar r = rest - alpha * LaneSum(item, lower.sum), y = r - sum;
  if (item.lane) return;
  Publish(a->y + i, y);
  MarkPending(a->fresh + i);
  a->r[i] = r;
  item.sums[0] += r * r;
  item.sums[1] += y * inverse * y;
}

/* Sums p.Ap and z.z. Moving each a_ij p_j^2 to row j makes the large terms cancel within a row, as in a product. */
ROW void FoldedBackward(const FoldedBackwardArgs *a, Item item)
{
  const int    i    = item.i;
  const Span   span = SpanOf(&a->factor, 1, i);
  const Scalar old = a->p[i], diagonal = a->diagonal[i], left = a->left[i], x = a->x[i] + *a->alpha * old;
  const Scalar q     = a->inverse[i] * a->y[i] + Scaled(*a->beta, a->q, i);
  Beside       upper = {a->matrix, NULL, true, ZERO, ZERO};
  if (!item.lane) {
    a->x[i] = x;
    a->q[i] = q;
  }
  item.variant       = COMPACT_SCALARS;
  const Scalar p     = q - LaneSum(item, SpanTimes(&a->factor, 1, span, item, a->fresh, true, &upper));
  const Scalar above = LaneSum(item, upper.sum), squares = LaneSum(item, upper.squares), z = p - *a->beta * old;
  if (item.lane) return;
  Publish(a->fresh + i, p);
  MarkPending(a->y + i);
  a->p[i] = p;
  a->u[i] = diagonal * p + above;
  item.sums[0] += p * ((diagonal + left) * p + above + above) - squares;
  item.sums[1] += z * z;
}

/* Fills the slices of both triangles, whose columns are in place, and the two vectors, from a scalar matrix. */
typedef struct {
  Csr     matrix;
  Order   order;
  Slices  triangle[2];
  Scalar *diagonal, *left;
} PackFoldedArgs;

ROW void PackFolded(const PackFoldedArgs *a, Item item)
{
  const Csr *A    = &a->matrix;
  const int  row  = SourceOf(&a->order, item.i, 1);
  Scalar     left = ZERO;
  for (const Slices *s = a->triangle; s < a->triangle + 2; s++) {
    const Span span = SpanOf(s, 1, item.i);
    for (int k = item.lane << s->shift; k < span.length; k += item.lanes << s->shift) {
      const int    column = s->column[span.column + k];
      const Scalar value =
        column == PADDING ? ZERO : CsrElement(A, row, CsrFind(A, row, SourceOf(&a->order, column, 1)), 0, 0);
      ((Scalar *)s->value)[span.value + k] = value;
      if (s == a->triangle) left += value;
    }
  }
  left = LaneSum(item, left);
  if (item.lane) return;
  a->diagonal[item.i] = ElementOf(A, row, row);
  a->left[item.i]     = left;
}
