# cuda_tests runs on a GPU, and skips every test without one.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cuda_test_objects OBJECT ${sources})
compile_by_folder(cuda_test_objects)
target_link_libraries(cuda_test_objects PUBLIC test_support op_descriptions)
add_executable(cuda_tests)
target_link_libraries(cuda_tests PRIVATE cuda_test_objects test_support)
set_target_properties(cuda_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ..)
gtest_discover_tests(cuda_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS cuda)

if(NOT TAPEGRAD_CUDA)
  return()
endif()

# The back end once more, with host/ in the place of the GPU. Loading this library makes it the
# `cuda` device, so it is built only on request and never installed.
file(GLOB host_sources CONFIGURE_DEPENDS host/*.cpp)
add_library(host_gpu SHARED EXCLUDE_FROM_ALL ${TAPEGRAD_CUDA_KERNELS} ${TAPEGRAD_CUDA_HOST}
                                             ${host_sources})
compile_by_folder(host_gpu)
target_include_directories(host_gpu PRIVATE ..)
target_compile_definitions(host_gpu PRIVATE TAPEGRAD_GRID="cuda/host/grid.h")
target_compile_options(host_gpu PRIVATE -O1 -g1 -fsanitize=address)
target_link_libraries(host_gpu PRIVATE tapegrad_internal tapegrad_cuda_settings)
target_link_options(host_gpu PUBLIC -fsanitize=address)
set_target_properties(host_gpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ..)

add_executable(cuda_host_tests EXCLUDE_FROM_ALL)
target_link_libraries(cuda_host_tests PRIVATE cuda_test_objects test_support -Wl,--no-as-needed host_gpu)
add_executable(conformance_on_host EXCLUDE_FROM_ALL $<TARGET_OBJECTS:conformance>)
target_link_libraries(conformance_on_host PRIVATE tapegrad_internal fmt::fmt -Wl,--no-as-needed host_gpu)
set_target_properties(cuda_host_tests conformance_on_host PROPERTIES RUNTIME_OUTPUT_DIRECTORY ..)

set(TAPEGRAD_CASES "" CACHE FILEPATH "A file of conformance cases, for the checks of the back end")

foreach(order forwards backwards)
  set(in_order ${CMAKE_COMMAND} -E env HOST_GPU_ORDER=${order} OMP_NUM_THREADS=1)
  set(commands COMMAND ${in_order} $<TARGET_FILE:cuda_host_tests> --gtest_brief=1)
  if(TAPEGRAD_CASES)
    set(run_cases ${in_order} $<TARGET_FILE:conformance_on_host> ${TAPEGRAD_CASES} --device cuda)
    list(APPEND commands COMMAND ${run_cases} COMMAND ${run_cases} --portable)
  endif()
  add_custom_target(check_cuda_${order} ${commands} VERBATIM)
endforeach()
add_custom_target(check_cuda_on_host DEPENDS check_cuda_forwards check_cuda_backwards)

add_custom_target(
  gpu_check_pack
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR} -DBINARY_DIR=${PROJECT_BINARY_DIR}
          "-DPROGRAMS=$<TARGET_FILE:tapegrad_cli>$<SEMICOLON>$<TARGET_FILE:conformance>"
          -DTESTS=$<TARGET_FILE:cuda_tests> -DBACKEND=$<TARGET_FILE:tapegrad_cuda>
          -DLIBRARY=$<TARGET_SONAME_FILE:tapegrad_internal> -DCASES=${TAPEGRAD_CASES}
          -P ${PROJECT_SOURCE_DIR}/cmake/PackGpuCheck.cmake
  VERBATIM)
