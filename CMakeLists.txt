cmake_minimum_required(VERSION 3.22)
project(kspgpu VERSION 0.1.0 DESCRIPTION "GPU Krylov solvers and preconditioners for PETSc" LANGUAGES C)

option(KSPGPU_WERROR "Treat warnings as errors" OFF)
option(KSPGPU_TESTS "Build the tests, tutorials and benchmarks" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release or Debug" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/PETSc.cmake)
include(cmake/CUDA.cmake)
configure_file(cmake/kspgpu_config.h.in generated/kspgpu_config.h)

add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wmissing-prototypes>")
if(KSPGPU_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Werror>" "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings;-Xcompiler=-Wall,-Werror>")
endif()

# The tests that reach inside link these objects too.
add_library(kspgpu_objects OBJECT
  src/plugin.c
  src/base/process.c src/base/settings.c
  src/exec/arena.c src/exec/exec.c src/exec/program.c src/exec/host/host.c
  src/comm/halo.c src/comm/place.c src/comm/sums.c
  src/mat/apply.c src/mat/csr.c src/mat/gathered.c src/mat/mirror.c src/mat/operator.c src/mat/space.c src/mat/storage.c
  src/mat/version.c
  src/pc/base.c src/pc/diagonal.c src/pc/factor.c src/pc/factor_options.c src/pc/fill.c src/pc/given.c
  src/pc/jacobi.c src/pc/numeric.c src/pc/ordering.c src/pc/pbjacobi.c src/pc/symbolic.c src/pc/triangles.c
  src/ksp/bcgs.c src/ksp/bicg.c src/ksp/cg.c src/ksp/gmres.c src/ksp/gmres_options.c src/ksp/pipecg.c
  src/ksp/report.c src/ksp/retreat.c src/ksp/solver.c src/ksp/spectrum.c src/ksp/steps.c)
target_include_directories(kspgpu_objects PUBLIC include src "${PROJECT_BINARY_DIR}/generated")
target_link_libraries(kspgpu_objects PUBLIC kspgpu_petsc ${CMAKE_DL_LIBS})
set_source_files_properties(src/mat/operator.c PROPERTIES COMPILE_DEFINITIONS _GNU_SOURCE=1)
set_target_properties(kspgpu_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)

if(KSPGPU_CUDA)
  # Apart from the rest, to keep PETSc's and MPI's flags from the CUDA compiler.
  add_library(kspgpu_kernels STATIC src/exec/cuda/cub.cu src/exec/cuda/kernels.cu)
  target_include_directories(kspgpu_kernels PRIVATE src "${PROJECT_BINARY_DIR}/generated")
  target_compile_options(kspgpu_kernels PRIVATE --expt-relaxed-constexpr --threads=0 -Xfatbin=-compress-all)
  set_target_properties(kspgpu_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON CUDA_VISIBILITY_PRESET hidden)
  target_sources(kspgpu_objects PRIVATE
    src/exec/cuda/device.c src/exec/cuda/memory.c src/exec/cuda/queue.c src/exec/cuda/spsv.c)
  target_link_libraries(kspgpu_objects PUBLIC kspgpu_kernels CUDA::cudart_static CUDA::cusparse OpenMP::OpenMP_C)
endif()

add_library(kspgpu SHARED)
add_library(kspgpu::kspgpu ALIAS kspgpu)
target_include_directories(kspgpu PUBLIC include)
target_link_libraries(kspgpu PUBLIC kspgpu_petsc PRIVATE kspgpu_objects)
# PetscFinalize() unloads plugins, but the threads and exit handlers of CUDA and OpenMP must keep their code.
target_link_options(kspgpu PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL)

if(KSPGPU_TESTS)
  enable_testing()
  add_subdirectory(tutorials)
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
