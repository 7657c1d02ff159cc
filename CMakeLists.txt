cmake_minimum_required(VERSION 3.25)
# FindHDF5 needs C.
project(tapegrad VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Train small diffusion and audio models in C++")

option(TAPEGRAD_BUILD_PROGRAM "Build the tapegrad program" ${PROJECT_IS_TOP_LEVEL})
option(TAPEGRAD_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TAPEGRAD_BUILD_EXAMPLES "Build the examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TAPEGRAD_UNITY_BUILD "Compile each folder as one file" ON)
option(TAPEGRAD_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)

# Kernels register themselves from their own files, so no list of sources exists to fall behind.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS autograd/*.cpp kernels/*.cpp nn/*.cpp optim/*.cpp
     src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(src/cli|io/on_demand|kernels/cuda|distributed/transports)/")
add_library(tapegrad SHARED ${sources})
compile_by_folder(tapegrad)
add_library(tapegrad::tapegrad ALIAS tapegrad)
target_compile_features(tapegrad PUBLIC cxx_std_20)
target_include_directories(tapegrad PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                    PRIVATE ${TAPEGRAD_PRIVATE_INCLUDES} ${TOML_INCLUDE_DIRS})

file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS kernels/cpu/*.cpp)
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS "$<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-O3>;-ffp-contract=fast")

include(cmake/Modules.cmake)
include(cmake/Exports.cmake)
include(cmake/Cuda.cmake)

if(TAPEGRAD_BUILD_PROGRAM OR TAPEGRAD_BUILD_TESTS)
  add_subdirectory(src/cli)
  add_subdirectory(tests/conformance)
endif()
include(cmake/Processes.cmake)
include(cmake/Install.cmake)

if(TAPEGRAD_BUILD_EXAMPLES)
  add_subdirectory(bench)
endif()

if(TAPEGRAD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TAPEGRAD_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
