# `core` and `kernels` alone, with one test, for scripts/check-neon to cross-compile. They need
# only headers, which serve any processor, and Highway's small runtime.
cmake_minimum_required(VERSION 3.25)
project(tapegrad_neon LANGUAGES CXX)

set(root ${PROJECT_SOURCE_DIR}/../..)
set(TAPEGRAD_WARNINGS_AS_ERRORS ON)
include(${root}/cmake/Compiler.cmake)
find_package(OpenMP REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)

file(GLOB sources CONFIGURE_DEPENDS ${root}/src/core/*.cpp ${root}/kernels/*.cpp
     ${root}/kernels/ops/*.cpp ${root}/kernels/portable/*.cpp)
file(GLOB_RECURSE tuned CONFIGURE_DEPENDS ${root}/kernels/cpu/*.cpp)
set_source_files_properties(${sources} tuned_test.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(${tuned} PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=fast")

add_executable(tuned_test tuned_test.cpp ${sources} ${tuned})
target_include_directories(tuned_test PRIVATE ${root}/include ${TAPEGRAD_PRIVATE_INCLUDES})
target_link_libraries(tuned_test PRIVATE Eigen3::Eigen OpenMP::OpenMP_CXX ${ARM_LIBRARIES})
