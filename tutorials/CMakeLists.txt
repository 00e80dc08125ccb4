add_executable(diffusion diffusion.c)
target_link_libraries(diffusion PRIVATE kspgpu_petsc)
