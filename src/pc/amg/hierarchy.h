/* The levels of smoothed aggregation. On several ranks, aggregates stay within a rank and all else is global.

   A level stores W A, where W is its l1-Jacobi weights, and works on the residual W r. That spares the cycle all
   diagonal scalings, and brings the entries into the range of single precision. */
#pragma once
#include "pc/amg/ghosts.h"
#include "pc/ordering.h"
#include "pc/triangles.h"

enum { MAX_LEVELS = 24 };

typedef enum { SMOOTHER_AUTO, SMOOTHER_CHEBYSHEV, SMOOTHER_ILU } SmootherChoice;

typedef struct {
  SmootherChoice smoother;
  PetscInt       degree, direct_limit, replicate_limit;
  PetscReal      threshold;
  PetscBool      full_precision;
} AmgOptions;

typedef enum {
  LEVEL_SMOOTHED,   /* coarsened with a smoothed prolongator */
  LEVEL_PLAIN,      /* with the tentative one, as smoothing would fill the next level in */
  LEVEL_REPLICATED, /* the next level is the same matrix, whole on every rank */
  LEVEL_DIRECT,     /* stores its inverse */
  LEVEL_LAST        /* does not coarsen, and is only smoothed */
} LevelKind;

/* Which couplings between nodes were strong when the level was coarsened. */
typedef struct {
  Csr      graph;
  uint8_t *strength;
} Strength;

typedef struct {
  Triangles triangles;
  int       groups;
  bool      lacks_diagonal;
  bool      usable; /* its pivots held on all ranks */
} Ilu;

typedef struct {
  Arena      arena; /* all that lasts as long as the aggregates */
  LevelKind  kind;
  Unknowns   unknowns;
  int        node; /* scalar rows that coarsen together */
  PetscInt64 total_entries;
  Strength   strength;
  int       *aggregate;   /* of each node; kept only for constant modes */
  Csr        T;           /* made anew for each set-up if those are kept */
  Csr        A, P, AP, R; /* patterns for new values, less the columns that a storage below holds */

  /* What the cycle uses, all in this order. It covers the ghosts. */
  Order         order;
  int          *sent;
  Storage       matrix, down, up;
  const Scalar *weight; /* W, if `matrix` is A itself */
  Ilu           ilu;
  Scalar       *inverse;  /* dense, row by row */
  Scalar       *b, *x[3]; /* the last for ILU only */
} Level;

/* The numbers of a level while it and the next are set up. Vectors have room for the ghosts. */
typedef struct {
  Arena   arena;
  Csr     A, P, R;
  Scalar *magnitude, *weight; /* see WeighArgs */
  Scalar *mode;               /* see TentativeArgs; only while coarsening afresh */
} LevelValues;

typedef struct {
  Exec      *exec, *host;
  AmgOptions options;
  int        levels, modes; /* no levels until a coarsening is complete */
  bool       constant_modes;
  bool       fused; /* it serves one of our solvers */
  Asymmetry  asymmetry;
  Scalar    *weight; /* of the first level, in its order; null if that has no smoother */
  Level      level[MAX_LEVELS];
} Hierarchy;

/* hierarchy.c. These are collective. */

PetscErrorCode HierarchyClear(Hierarchy *h);
/* Fills in the levels from the first one's matrix. If they are complete it keeps their aggregates and patterns.
   If not, the first must have its unknowns, node size and modes. */
PetscErrorCode HierarchyBuild(Hierarchy *h, LevelValues *first);
size_t         HierarchyBytes(const Hierarchy *h);

static inline bool HasSmoother(const Level *level)
{
  return level->kind != LEVEL_REPLICATED && level->kind != LEVEL_DIRECT;
}

/* A row longer than this is a hub, and is left to the smoother. Interpolating it would fill in all that it joins. */
static inline int HubLength(const Csr *A)
{
  return (int)PetscMin(PetscMax(512, 16 * RowLength(A)), INT32_MAX);
}

/* Symmetric or Hermitian, once boundary conditions are set aside. */
static inline bool IsSelfAdjoint(const Hierarchy *h)
{
  return Min(h->asymmetry.transpose, h->asymmetry.adjoint) != NOT_MIRRORED;
}

static inline bool SmoothsByIlu(const Hierarchy *h)
{
  return h->options.smoother == SMOOTHER_ILU || (h->options.smoother == SMOOTHER_AUTO && !IsSelfAdjoint(h));
}

/* aggregate.c */

/* Sets the level's strength and, on the first, the asymmetry. `args` keeps what Aggregate() needs, in the arena. */
PetscErrorCode FindStrength(Hierarchy *h, Level *level, const Csr *A, Arena *arena, StrengthArgs *args);
/* Whether the first level's strong couplings or symmetry differ by far from those that it was coarsened for. */
PetscErrorCode StrengthHasMoved(const Hierarchy *h, const Csr *A, bool *moved);
/* Makes the level's aggregates and T, and the next level's modes. */
PetscErrorCode Aggregate(const Hierarchy *h, Level *level, const StrengthArgs *strength, const Scalar *mode,
                         LevelValues *next);
/* Makes T from the aggregates. Null modes are constant. */
PetscErrorCode MakeTentative(const Hierarchy *h, Level *level, const Scalar *mode);

/* galerkin.c. These make P, R and the next level's matrix, with any patterns that are missing. */

PetscErrorCode Coarsen(const Hierarchy *h, Level *level, LevelValues *v, LevelValues *next);
PetscErrorCode Replicate(const Hierarchy *h, Level *level, LevelValues *v, LevelValues *next);

/* ilu.c. It takes W A, and sets the level's order. */

PetscErrorCode IluSetUp(const Hierarchy *h, Level *level, const Csr *scaled);

/* cycle.c */

PetscErrorCode AddCycle(Program *program, Hierarchy *h, Apply apply);
