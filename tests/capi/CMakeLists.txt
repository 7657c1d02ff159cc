set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
find_package(Threads REQUIRED)

add_library(capi_support OBJECT support.c)
target_compile_options(capi_support PUBLIC -Wall -Wextra -Wpedantic)
target_link_libraries(capi_support PUBLIC tapegrad dlpack::dlpack Threads::Threads m)
foreach(name arguments kernels model)
  add_executable(capi_${name}_test ${name}_test.c)
  target_link_libraries(capi_${name}_test PRIVATE capi_support)
  add_test(NAME capi.${name} COMMAND capi_${name}_test)
endforeach()

add_executable(capi_effect_test effect_test.c)
target_link_libraries(capi_effect_test PRIVATE capi_support)
add_test(NAME capi.effect COMMAND capi_effect_test ${PROJECT_SOURCE_DIR}/tests/nn/effects)

add_executable(capi_write_models write_models.cpp)
target_link_libraries(capi_write_models PRIVATE tapegrad)
add_test(NAME capi.write_models COMMAND capi_write_models)

add_test(NAME capi.python COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run-python $<TARGET_FILE:tapegrad>)

set_tests_properties(capi.write_models PROPERTIES FIXTURES_SETUP capi_models)
set_tests_properties(capi.model capi.python PROPERTIES FIXTURES_REQUIRED capi_models)
set_tests_properties(capi.python PROPERTIES SKIP_RETURN_CODE 77)
set_property(DIRECTORY PROPERTY LABELS capi)
