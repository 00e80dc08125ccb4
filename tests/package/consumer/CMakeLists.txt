# A user's project, which takes kspgpu from an installation or from a git repository.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(kspgpu GIT_REPOSITORY "${REPOSITORY}" GIT_TAG "${COMMIT}")
  FetchContent_MakeAvailable(kspgpu)
else()
  find_package(kspgpu 0.1 REQUIRED)
endif()

add_executable(elasticity ../../../tutorials/elasticity.c)
target_link_libraries(elasticity PRIVATE kspgpu::kspgpu)
