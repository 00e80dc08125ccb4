/* A matrix, or a triangle of one, in the sliced layout that products and sweeps read. */
#pragma once
#include "exec/program.h"
#include "mat/csr.h"

typedef struct {
  Format    format;
  PetscBool compact;
  int       width; /* for a triangle, about how many block rows are independent at a time; 0 if all are */
} StorageChoices;

typedef struct {
  Arena          arena;
  PackingArgs    packing; /* all but its matrix */
  int            lanes, chunks, width;
  PetscLogDouble flops;
  Format         format; /* as chosen */
} Storage;

/* Whether a format keeps blocks whole. */
PetscBool FormatHasBlocks(Format format);

/* Lays out the pattern, replacing whatever the storage held. The selection's arrays must outlive it. */
PetscErrorCode StorageCreate(Exec *exec, const Csr *A, Selection selection, StorageChoices choices, Storage *storage);
PetscErrorCode StorageFill(const Storage *storage, const Csr *A);
/* Puts the stored values back in their places in A. */
PetscErrorCode StorageRead(const Storage *storage, const Csr *A);
void           StorageClear(Storage *storage);

/* Adds Product, Forward or Backward over the stored rows. */
PetscErrorCode AddStorageKernel(Program *program, const Storage *storage, KernelId kernel, Sums sums, const void *args,
                                size_t bytes);
PetscErrorCode StorageView(const Storage *storage, const char *what, PetscViewer viewer);
