/* Completing a program's sums over all ranks. One all-reduce carries all that are open. A rank whose
   communicator is null has handed its rows to another, and takes no part. */
#pragma once
#include "exec/program.h"

/* Completes the open sums, then runs a scalar step on `state`. */
PetscErrorCode AddSettle(Program *program, MPI_Comm comm, ScalarId function, void *state);

/* The same in two halves, so that the steps between them overlap the all-reduce. */
typedef struct {
  Settle      settle;
  MPI_Comm    comm;
  MPI_Request request;
} Reduction;

PetscErrorCode AddSettleBegin(Program *program, MPI_Comm comm, Reduction *reduction);
PetscErrorCode AddSettleEnd(Program *program, Reduction *reduction, ScalarId function, void *state);
