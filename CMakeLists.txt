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

add_subdirectory(src)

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

add_subdirectory(tools)
