find_package(GTest REQUIRED)
include(GoogleTest)

# The tests spend their time in the library, and optimising them would double the build.
add_compile_options(-O0)
# UBSan is for the library. On GoogleTest's macros it only slows the build.
if(CMAKE_CXX_FLAGS MATCHES "sanitize=.*undefined")
  add_compile_options(-fno-sanitize=undefined)
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support OBJECT ${support_sources})
compile_by_folder(test_support)
target_include_directories(test_support PUBLIC . ${TAPEGRAD_PRIVATE_INCLUDES})
target_link_libraries(test_support PUBLIC tapegrad_internal fmt::fmt GTest::gmock GTest::gtest_main)

# One description of each op, for every check that applies to all of them.
file(GLOB description_sources CONFIGURE_DEPENDS support/ops/*.cpp)
add_library(op_descriptions STATIC ${description_sources})
compile_by_folder(op_descriptions)
target_include_directories(op_descriptions PUBLIC . ${TAPEGRAD_PRIVATE_INCLUDES})
target_link_libraries(op_descriptions PUBLIC tapegrad_internal fmt::fmt)

add_subdirectory(capi)
add_subdirectory(embedding)

# Under a sanitizer, most tests take less time than a process takes to start, so they share a few.
function(add_tests_of program label)
  if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
    gtest_discover_tests(${program} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS ${label})
    return()
  endif()
  foreach(shard RANGE 3)
    add_test(NAME ${program}.${shard} COMMAND ${program})
    set_tests_properties(${program}.${shard} PROPERTIES LABELS ${label}
                         ENVIRONMENT "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}")
  endforeach()
endfunction()

# One program for each folder: core_tests, io_tests and so on.
foreach(folder core io kernels autograd nn optim data train cli onnx layout)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(${folder}_tests ${sources})
    compile_by_folder(${folder}_tests WITH_SUBFOLDERS)
    set_target_properties(${folder}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
    target_link_libraries(${folder}_tests PRIVATE test_support)
    add_tests_of(${folder}_tests ${folder})
  endif()
endforeach()

target_link_libraries(autograd_tests PRIVATE op_descriptions Eigen3::Eigen)
target_link_libraries(onnx_tests PRIVATE op_descriptions)
target_compile_definitions(onnx_tests PRIVATE TAPEGRAD_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
# Only for the tests that read the sources: a path in the flags keeps ccache from sharing a file.
set_source_files_properties(autograd/ops/every_op_test.cpp layout/includes_test.cpp
                            nn/effects/effect_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS TAPEGRAD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# They make their files with the libraries of the formats.
target_link_libraries(io_tests PRIVATE HDF5::HDF5 PkgConfig::MEDIA PkgConfig::TIFF)

add_dependencies(cli_tests tapegrad_cli conformance)
target_sources(cli_tests PRIVATE conformance/conformance_test.cpp)
set_source_files_properties(conformance/conformance_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS TAPEGRAD_CONFORMANCE="$<TARGET_FILE:conformance>")
target_compile_definitions(cli_tests PRIVATE TAPEGRAD_PROGRAM="$<TARGET_FILE:tapegrad_cli>"
                                             TAPEGRAD_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

# The EachProcess tests hold for any number of processes, so they run once more in two.
if(TARGET tapegrad_mpi)
  add_dependencies(cli_tests tapegrad_mpi)
  add_dependencies(train_tests tapegrad_mpi)
  add_test(NAME EachProcess.InTwo COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/support/two-processes
                                          $<TARGET_FILE:train_tests> --gtest_filter=EachProcess.*)
else()
  add_test(NAME EachProcess.InTwo COMMAND echo "skipped: no MPI; run scripts/setup mpi")
endif()
set_tests_properties(EachProcess.InTwo PROPERTIES LABELS train TIMEOUT 300
                                                  SKIP_REGULAR_EXPRESSION "skipped: no MPI")

add_test(NAME Exports.AreExactlyWhatThePublicHeadersDeclare
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/layout/exports_test.py $<TARGET_FILE:tapegrad>
                 $<TARGET_FILE:tapegrad_internal>)
set_tests_properties(Exports.AreExactlyWhatThePublicHeadersDeclare PROPERTIES LABELS layout
                                                                              SKIP_RETURN_CODE 77)

add_subdirectory(docs)

# Scripts build these in their own ways. Here they are only compiled, so that they keep up.
if(TAPEGRAD_BUILD_EXAMPLES)
  file(GLOB sources CONFIGURE_DEPENDS fuzz/*.cpp install/*.cpp neon/*.cpp ports/*.cpp)
  add_library(built_by_scripts OBJECT ${sources})
  target_include_directories(built_by_scripts PRIVATE ${TAPEGRAD_PRIVATE_INCLUDES})
  target_link_libraries(built_by_scripts PRIVATE tapegrad_internal fmt::fmt)
endif()

# Only bench/peer/gradients.py runs it, so it is built on request.
add_executable(model_step EXCLUDE_FROM_ALL peer/model_step.cpp)
set_target_properties(model_step PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
target_include_directories(model_step PRIVATE ${TAPEGRAD_PRIVATE_INCLUDES})
target_link_libraries(model_step PRIVATE tapegrad_internal)

add_subdirectory(cuda)
