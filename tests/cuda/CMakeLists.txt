# cuda_tests runs on a GPU, and skips every test without one.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cuda_test_objects OBJECT ${sources})
compile_by_folder(cuda_test_objects)
target_link_libraries(cuda_test_objects PUBLIC test_support op_descriptions)
add_executable(cuda_tests)
target_link_libraries(cuda_tests PRIVATE cuda_test_objects test_support)
set_target_properties(cuda_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ..)
add_tests_of(cuda_tests cuda)

if(NOT TAPEGRAD_CUDA)
  return()
endif()

# The interpreter runs where it is built, so it may use all of this processor.
file(GLOB ptx_sources CONFIGURE_DEPENDS ptx/*.cpp)
add_library(ptx STATIC EXCLUDE_FROM_ALL ${ptx_sources})
set_target_properties(ptx PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(ptx PUBLIC .. ${TAPEGRAD_PRIVATE_INCLUDES})
target_compile_options(ptx PRIVATE -O3 -march=native -ffp-contract=off)
target_link_libraries(ptx PUBLIC tapegrad_internal fmt::fmt zstd)

add_custom_command(
  OUTPUT faults.fatbin DEPENDS ptx/faults/kernels.cu
  COMMAND ${CMAKE_CUDA_COMPILER} -fatbin -Xfatbin=-compress-all -gencode=arch=compute_80,code=compute_80
          ${CMAKE_CURRENT_SOURCE_DIR}/ptx/faults/kernels.cu -o faults.fatbin)
add_executable(ptx_tests EXCLUDE_FROM_ALL ptx/faults/faults_test.cpp faults.fatbin)
target_compile_definitions(ptx_tests PRIVATE FAULTY_KERNELS="${CMAKE_CURRENT_BINARY_DIR}/faults.fatbin")
target_link_libraries(ptx_tests PRIVATE ptx test_support)

# The back end, linked to simulator/ in the place of CUDA. Loading this library makes it the `cuda`
# device, so it is built only on request and never installed.
file(GLOB simulator_sources CONFIGURE_DEPENDS simulator/*.cpp)
add_library(simulated_gpu SHARED EXCLUDE_FROM_ALL ${simulator_sources})
compile_by_folder(simulated_gpu)
target_link_libraries(simulated_gpu PRIVATE tapegrad_cuda_objects ptx CUDA::cublasLt)
target_link_options(simulated_gpu PRIVATE LINKER:--no-undefined)
set_target_properties(simulated_gpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY .. CUDA_RUNTIME_LIBRARY None)

# Never built. It is how clang-tidy, which cannot read this CUDA, sees the GPU's own kernels.
set(device_sources ${TAPEGRAD_CUDA_KERNELS})
list(FILTER device_sources INCLUDE REGEX /cuda/device/)
add_library(kernels_to_lint OBJECT EXCLUDE_FROM_ALL ${device_sources})
compile_by_folder(kernels_to_lint)
target_compile_options(kernels_to_lint PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/intrinsics.h)
target_link_libraries(kernels_to_lint PRIVATE tapegrad_cuda_settings)

add_executable(cuda_simulated_tests EXCLUDE_FROM_ALL)
target_link_libraries(cuda_simulated_tests PRIVATE cuda_test_objects test_support -Wl,--no-as-needed simulated_gpu)
add_executable(conformance_simulated EXCLUDE_FROM_ALL $<TARGET_OBJECTS:conformance> $<TARGET_OBJECTS:known_ops>)
target_link_libraries(conformance_simulated PRIVATE tapegrad_internal fmt::fmt -Wl,--no-as-needed simulated_gpu)
set_target_properties(cuda_simulated_tests conformance_simulated PROPERTIES RUNTIME_OUTPUT_DIRECTORY ..)

set(TAPEGRAD_CASES "" CACHE FILEPATH "A file of conformance cases, for the checks of the back end")

# The trainings take longest, and run no kernel that others do not, so each is left to one order.
set(left_out_forwards TaskOnGpu.Replays*:TaskOnGpu.TrainsAsOnTheCpu*)
set(left_out_backwards TaskOnGpu.TrainsInHalfPrecision*:Training.*)
foreach(order forwards backwards)
  set(in_order ${CMAKE_COMMAND} -E env SIMULATED_GPU_ORDER=${order} OMP_NUM_THREADS=1)
  set(commands COMMAND ${in_order} $<TARGET_FILE:cuda_simulated_tests> --gtest_brief=1
               --gtest_filter=-${left_out_${order}})
  if(TAPEGRAD_CASES)
    set(run_cases ${in_order} $<TARGET_FILE:conformance_simulated> ${TAPEGRAD_CASES} --device cuda)
    list(APPEND commands COMMAND ${run_cases} COMMAND ${run_cases} --portable)
  endif()
  add_custom_target(check_cuda_${order} ${commands} VERBATIM)
endforeach()
add_custom_target(check_cuda_simulated COMMAND ptx_tests --gtest_brief=1
                  DEPENDS check_cuda_forwards check_cuda_backwards)

add_custom_target(
  gpu_check_pack
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR} -DBINARY_DIR=${PROJECT_BINARY_DIR}
          "-DPROGRAMS=$<TARGET_FILE:tapegrad_cli>$<SEMICOLON>$<TARGET_FILE:conformance>"
          -DTESTS=$<TARGET_FILE:cuda_tests> -DBACKEND=$<TARGET_FILE:tapegrad_cuda>
          -DLIBRARY=$<TARGET_SONAME_FILE:tapegrad_internal> -DCASES=${TAPEGRAD_CASES}
          -P ${PROJECT_SOURCE_DIR}/cmake/PackGpuCheck.cmake
  VERBATIM)
