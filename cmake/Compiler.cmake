# Settings for every target of this project. They do not reach a project that includes it.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${TAPEGRAD_WARNINGS_AS_ERRORS})
# Private headers are named from their layer, such as "kernels/loop.h" and "core/check.h".
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH TAPEGRAD_ROOT)
set(TAPEGRAD_PRIVATE_INCLUDES ${TAPEGRAD_ROOT} ${TAPEGRAD_ROOT}/src)

# Only the tuned kernels gain from -O3; elsewhere it just slows the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
# Without a build type, as in many projects that fetch this one, training would crawl.
add_compile_options("$<$<CONFIG:>:-O2;-DNDEBUG>")
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-fno-math-errno;-fno-semantic-interposition>")

find_program(CCACHE ccache)
if(CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base directory, checkouts in different places share their results.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

# A file takes far less time than its headers, so those of one folder are compiled as one. CMake
# leaves out a file that has flags of its own. With WITH_SUBFOLDERS, the whole target is one.
function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TAPEGRAD_UNITY_BUILD}
                                             UNITY_BUILD_MODE GROUP)
  # GCC takes an included source for a header, where an unnamed namespace would be a fault.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    if("WITH_SUBFOLDERS" IN_LIST ARGN)
      set(group ${target})
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
