/* The order in which a factorization eliminates rows. */
#pragma once
#include "mat/csr.h"

typedef enum { ORDERING_AUTO, ORDERING_NATURAL, ORDERING_COLOR } OrderingChoice;

typedef struct {
  Order     order;   /* of the matrix's rows: the base order, then this one */
  Order     local;   /* of the graph's rows */
  PetscBool colored; /* if not, the factors are those of the base order */
  int       groups;  /* colours or levels; 0 where the rows are simply taken in turn */
  int       levels;  /* of the base order */
} Ordering;

/* `graph` is a symmetric pattern in the base order. `matrix`, on part of that pattern, has the values that a
   colouring is judged by; without it, `auto` means natural and `color` the fewest colours. */
PetscErrorCode OrderingCreate(Arena *arena, const Csr *graph, const Csr *matrix, bool symmetric, Order base,
                              OrderingChoice choice, Ordering *ordering);
