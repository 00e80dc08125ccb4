/* kspgpu: Krylov solvers and preconditioners for PETSc that run on an NVIDIA GPU.

   A program needs none of this if it loads the plugin with -dll_append and chooses the types by their options. */
#pragma once
#include <petscksp.h>

#define KSPGPUCG "gpucg"

#define PCGPUJACOBI "gpujacobi"
#define PCGPUICC    "gpuicc"

/* Makes the types above known to PETSc. Call it after PetscInitialize(), on all ranks of PETSC_COMM_WORLD.
   Further calls do nothing. */
PETSC_EXTERN PetscErrorCode KSPGPURegister(void);
