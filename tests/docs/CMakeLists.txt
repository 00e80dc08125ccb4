# Holds the manual to what the plugin prints.

if(docs IN_LIST KSPGPU_EXTRA_TESTS)
  add_test(NAME docs.options WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    COMMAND "${KSPGPU_PYTHON}" tests/docs/options.py $<TARGET_FILE:diffusion> $<TARGET_FILE:kspgpu>)
  add_test(NAME docs.messages WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" COMMAND "${KSPGPU_PYTHON}" tests/docs/messages.py)
  set_tests_properties(docs.options docs.messages PROPERTIES LABELS host ENVIRONMENT "${test_environment}" TIMEOUT 120)
endif()
