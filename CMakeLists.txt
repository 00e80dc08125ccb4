cmake_minimum_required(VERSION 3.22)
project(kspgpu VERSION 0.1.0 DESCRIPTION "GPU Krylov solvers and preconditioners for PETSc" LANGUAGES C)

option(KSPGPU_WERROR "Treat warnings as errors" OFF)
option(KSPGPU_TESTS "Build the tests, tutorials and benchmarks" ${PROJECT_IS_TOP_LEVEL})
set(KSPGPU_EXTRA_TESTS "" CACHE STRING "Tests that need more tools; any of docs;package;fortran;petsc4py;fenicsx")
set(KSPGPU_PYTHON python3 CACHE STRING "The Python for the tests docs, petsc4py and fenicsx")
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release or Debug" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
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
target_include_directories(kspgpu PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(kspgpu PUBLIC $<BUILD_INTERFACE:kspgpu_petsc> PRIVATE kspgpu_objects)
# PetscFinalize() unloads plugins, but the threads and exit handlers of CUDA and OpenMP must keep their code.
target_link_options(kspgpu PRIVATE LINKER:-z,nodelete "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
set_target_properties(kspgpu PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS "${PROJECT_SOURCE_DIR}/cmake/exports.map")

include(cmake/Install.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Packages.cmake)
endif()

if(KSPGPU_TESTS)
  enable_testing()
  # Lets Open MPI 4 and 5 run as root and on more ranks than cores, start without probing networks, and stop at once.
  set(test_environment
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_btl=^tcp,openib,ofi,uct OPENBLAS_NUM_THREADS=1
    OMPI_MCA_odls_base_sigkill_timeout=0 "OMPI_MCA_orte_top_session_dir=${PROJECT_BINARY_DIR}/mpi")
  # An Open MPI 4 job removes that folder if it is empty, even as another job starts to use it.
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/mpi/keep")
  # A test on so many ranks.
  function(add_mpi_test name ranks)
    set(launcher)
    if(ranks GREATER 1 AND MPIEXEC_EXECUTABLE)
      set(launcher "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} ${ranks})
    endif()
    add_test(NAME ${name} COMMAND ${launcher} ${ARGN})
    set_tests_properties(${name} PROPERTIES PROCESSORS ${ranks})
  endfunction()
  add_subdirectory(tutorials)
  add_subdirectory(tests/docs)
  add_subdirectory(tests/package)
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()

add_subdirectory(tools)
