! Solves for the deflection of a square membrane on a grid of n^2 points. It is an ordinary PETSc program, which knows
! nothing of kspgpu; these options move its solve to the GPU:
!   -dll_append /path/to/libkspgpu.so -ksp_type gpucg -pc_type gpuicc
!   -n N   points a side
program membrane
#include <petsc/finclude/petscksp.h>
  use petscksp
  implicit none

  PetscScalar, parameter :: one = 1
  PetscInt       :: n = 200, first, last, point, its
  PetscReal      :: error
  PetscBool      :: given
  PetscErrorCode :: ierr
  Mat            :: A
  Vec            :: x, b
  KSP            :: ksp
  character(80)  :: line

  PetscCallA(PetscInitialize(ierr))
  PetscCallA(PetscOptionsGetInt(PETSC_NULL_OPTIONS, PETSC_NULL_CHARACTER, '-n', n, given, ierr))

  ! Five-point differences, with the rim held at zero.
  PetscCallA(MatCreate(PETSC_COMM_WORLD, A, ierr))
  PetscCallA(MatSetSizes(A, PETSC_DECIDE, PETSC_DECIDE, n*n, n*n, ierr))
  PetscCallA(MatSetFromOptions(A, ierr))
  PetscCallA(MatSetUp(A, ierr))
  PetscCallA(MatGetOwnershipRange(A, first, last, ierr))
  do point = first, last - 1
    PetscCallA(MatSetValue(A, point, point, 4*one, INSERT_VALUES, ierr))
    if (mod(point, n) > 0) call couple(point - 1)
    if (mod(point, n) < n - 1) call couple(point + 1)
    if (point >= n) call couple(point - n)
    if (point < n*(n - 1)) call couple(point + n)
  end do
  PetscCallA(MatAssemblyBegin(A, MAT_FINAL_ASSEMBLY, ierr))
  PetscCallA(MatAssemblyEnd(A, MAT_FINAL_ASSEMBLY, ierr))

  ! The load for which the deflection is 1 everywhere.
  PetscCallA(MatCreateVecs(A, x, b, ierr))
  PetscCallA(VecSet(x, one, ierr))
  PetscCallA(MatMult(A, x, b, ierr))

  PetscCallA(KSPCreate(PETSC_COMM_WORLD, ksp, ierr))
  PetscCallA(KSPSetOperators(ksp, A, A, ierr))
  PetscCallA(KSPSetErrorIfNotConverged(ksp, PETSC_TRUE, ierr))
  PetscCallA(KSPSetFromOptions(ksp, ierr))
  PetscCallA(KSPSolve(ksp, b, x, ierr))

  PetscCallA(KSPGetIterationNumber(ksp, its, ierr))
  PetscCallA(VecShift(x, -one, ierr))
  PetscCallA(VecNorm(x, NORM_INFINITY, error, ierr))
  write (line, '(i0, a, es8.1, a)') its, ' iterations, largest error', error, new_line(line)
  PetscCallA(PetscPrintf(PETSC_COMM_WORLD, trim(line), ierr))

  PetscCallA(KSPDestroy(ksp, ierr))
  PetscCallA(VecDestroy(x, ierr))
  PetscCallA(VecDestroy(b, ierr))
  PetscCallA(MatDestroy(A, ierr))
  PetscCallA(PetscFinalize(ierr))
  if (.not. error < 1e-2) stop 1

contains

  subroutine couple(neighbour)
    PetscInt, intent(in) :: neighbour

    PetscCallA(MatSetValue(A, point, neighbour, -one, INSERT_VALUES, ierr))
  end subroutine couple

end program membrane
