# libtapegrad_cuda.so, which libtapegrad.so loads from its own folder on first use.

find_package(CUDAToolkit 12.3 QUIET)
if(CUDAToolkit_FOUND)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS}) # New in cuDNN 9.
  find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
set(cuda_found OFF)
if(CUDAToolkit_NVCC_EXECUTABLE AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY)
  set(cuda_found ON)
endif()
option(TAPEGRAD_CUDA "Build the CUDA back end" ${cuda_found})
set(architectures 75 80 90)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND architectures 100 120)
endif()
set(TAPEGRAD_CUDA_ARCHITECTURES ${architectures} CACHE STRING
    "The GPUs to build machine code for. Others from Ampere on compile the PTX.")
if(NOT TAPEGRAD_CUDA)
  return()
elseif(NOT cuda_found)
  message(FATAL_ERROR "TAPEGRAD_CUDA needs the CUDA Toolkit 12.3 or newer, and cuDNN 9")
endif()

file(GLOB TAPEGRAD_CUDA_KERNELS CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/portable/*.cpp
     ${PROJECT_SOURCE_DIR}/kernels/cuda/device/*.cpp)
list(FILTER TAPEGRAD_CUDA_KERNELS EXCLUDE REGEX "_eigen\\.cpp$")
file(GLOB TAPEGRAD_CUDA_HOST CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cpp
     ${PROJECT_SOURCE_DIR}/kernels/cuda/graph/*.cpp ${PROJECT_SOURCE_DIR}/kernels/cuda/libraries/*.cpp)

add_library(tapegrad_cuda_settings INTERFACE)
target_include_directories(tapegrad_cuda_settings INTERFACE ${TAPEGRAD_PRIVATE_INCLUDES}
                                                            ${PROJECT_SOURCE_DIR}/include)
target_include_directories(tapegrad_cuda_settings SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS}
                                                                   ${CUDNN_INCLUDE_DIR})
target_link_libraries(tapegrad_cuda_settings INTERFACE fmt::fmt ${CUDNN_LIBRARY})
# These libraries export nothing, so their kernels never replace the CPU's of the same names.
target_link_options(tapegrad_cuda_settings INTERFACE LINKER:-z,nodelete
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/no_exports.map)

# nvcc takes seconds over the headers alone, so all kernels make one unit.
list(TRANSFORM TAPEGRAD_CUDA_KERNELS REPLACE ".+" "#include \"\\0\"\n" OUTPUT_VARIABLE includes)
string(JOIN "" includes ${includes})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/kernels.cu CONTENT "${includes}")

# The kernels use nothing newer than Ampere, so its PTX is assembled for all later GPUs.
set(codes compute_80)
set(generations)
foreach(architecture ${TAPEGRAD_CUDA_ARCHITECTURES})
  if(architecture LESS 80)
    list(APPEND generations -gencode=arch=compute_${architecture},code=sm_${architecture})
  else()
    string(APPEND codes ,sm_${architecture})
  endif()
endforeach()
list(APPEND generations -gencode=arch=compute_80,code=[${codes}])

set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "The CUDA compiler")
set(CMAKE_CUDA_ARCHITECTURES OFF)
enable_language(CUDA)

# nvcc's host code only launches kernels, which is not worth optimising. CMake 3.25 does not know
# that nvcc has C++20, and fmt 9 does not know that it has constexpr.
set(CMAKE_CUDA_FLAGS_RELEASE "-O1 -DNDEBUG")
set(nvcc_options -std=c++20 --extended-lambda --expt-relaxed-constexpr -DFMT_USE_CONSTEXPR=1
    ${generations} --threads=0 -Xfatbin=-compress-all -Werror=cross-execution-space-call)
target_compile_options(tapegrad_cuda_settings INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
target_compile_definitions(tapegrad_cuda_settings INTERFACE TAPEGRAD_ON_GPU)

# tests/cuda links these same objects to a simulated GPU.
add_library(tapegrad_cuda_objects OBJECT ${PROJECT_BINARY_DIR}/kernels.cu ${TAPEGRAD_CUDA_HOST})
compile_by_folder(tapegrad_cuda_objects)
set_target_properties(tapegrad_cuda_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(tapegrad_cuda_objects PUBLIC tapegrad_cuda_settings)

add_library(tapegrad_cuda MODULE)
target_link_libraries(tapegrad_cuda PRIVATE tapegrad_cuda_objects tapegrad CUDA::cudart_static CUDA::cublasLt
                                            CUDA::cufft)
target_link_options(tapegrad_cuda PRIVATE LINKER:--no-undefined)
set_target_properties(tapegrad_cuda PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON
                                               CUDA_RUNTIME_LIBRARY None)
