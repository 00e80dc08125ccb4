/* The values that a rank's rows need from other ranks. Only those cross the bus, through pinned memory. */
#pragma once
#include "exec/program.h"

typedef struct {
  Arena     arena;
  PetscSF   sf;
  int       ghosts, shared;               /* how many values this rank needs, and how many of its own others need */
  int      *shared_row;                   /* on the host */
  PetscInt *ghost;                        /* on the host */
  PetscInt  first, rows;                  /* this rank's, when the halo was made */
  Scalar   *ghost_values, *shared_values; /* pinned */
} Halo;

/* Collective. `ghost` holds global indices in `layout`. The halo is `renewed` unless it fits all ranks as it is. */
PetscErrorCode HaloUpdate(Exec *exec, PetscLayout layout, PetscInt ghosts, const PetscInt *ghost, Halo *halo,
                          PetscBool *renewed);
PetscErrorCode HaloDestroy(Halo *halo);

/* Once the steps before the last mark are done, sends shared_values to their ghosts or, reversed, sums the ghosts'
   values into shared_values. The steps after the mark run meanwhile. */
PetscErrorCode AddHaloExchange(Program *program, const Halo *halo, PetscBool reversed);
