include(GNUInstallDirs)

# The tests link these objects too.
add_library(kspgpu_solve_objects OBJECT
  errors.c
  binary.c csr.c market.c read.c write.c
  attempt.c compare.c plan.c run.c system.c traits.c)
target_include_directories(kspgpu_solve_objects PUBLIC .)
target_link_libraries(kspgpu_solve_objects PUBLIC kspgpu)

add_executable(kspgpu-solve main.c)
target_link_libraries(kspgpu-solve PRIVATE kspgpu_solve_objects)
file(RELATIVE_PATH to_libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_property(TARGET kspgpu-solve APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${to_libraries}")
set_property(TARGET kspgpu-solve PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS kspgpu-solve)
