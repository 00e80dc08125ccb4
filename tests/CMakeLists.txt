add_executable(kspgpu_tests
  main.c harness.c problems.c
  contract.c failures.c lifecycle.c methods.c options.c preconditioners.c storage.c)
target_link_libraries(kspgpu_tests PRIVATE kspgpu)

# Lets Open MPI 4 and 5 run as root and on more ranks than cores.
set(environment
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_btl=^tcp,openib OPENBLAS_NUM_THREADS=1)

# PETSc's -malloc_dump lists what was never freed, one "N bytes" a line.
function(add_group group label ranks)
  set(launcher)
  if(ranks GREATER 1)
    set(launcher "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} ${ranks})
  endif()
  # PETSc's own option parser leaks when an option is refused.
  if(NOT group STREQUAL options)
    set(leaks -malloc_dump)
  endif()
  set(name ${label}.${group}.${ranks})
  add_test(NAME ${name} COMMAND ${launcher} $<TARGET_FILE:kspgpu_tests> -group ${group} -ranks ${ranks} ${leaks} ${ARGN})
  set_tests_properties(${name} PROPERTIES
    LABELS ${label} ENVIRONMENT "${environment}" PROCESSORS ${ranks} TIMEOUT 600
    SKIP_RETURN_CODE 200 FAIL_REGULAR_EXPRESSION "\\] *[0-9]+ bytes")
endfunction()

set(rank_counts 1)
if(MPIEXEC_EXECUTABLE)
  list(APPEND rank_counts 2 3)
endif()
foreach(group methods preconditioners storage contract lifecycle failures options)
  add_group(${group} host 1 -kspgpu_backend host)
  foreach(ranks IN LISTS rank_counts)
    add_group(${group} checking ${ranks} -kspgpu_backend host -kspgpu_check)
    add_group(${group} gpu ${ranks} -kspgpu_backend cuda)
  endforeach()
endforeach()
