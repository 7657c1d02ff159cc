# libtapegrad_mpi.so and libtapegrad_nccl.so, which libtapegrad.so loads from its own folder when a
# launcher has started several processes.

option(TAPEGRAD_MPI "Build the back ends for several processes, if MPI is found" ON)
if(TAPEGRAD_MPI)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(NOT TAPEGRAD_MPI OR NOT MPI_C_FOUND)
  return()
endif()

function(add_transport name)
  add_library(tapegrad_${name} MODULE ${PROJECT_SOURCE_DIR}/src/train/distributed/transports/${name}.cpp)
  target_include_directories(tapegrad_${name} PRIVATE ${TAPEGRAD_PRIVATE_INCLUDES})
  target_link_libraries(tapegrad_${name} PRIVATE tapegrad fmt::fmt ${ARGN})
  target_link_options(tapegrad_${name} PRIVATE LINKER:--no-undefined
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/module_exports.map)
  set_target_properties(tapegrad_${name} PROPERTIES INSTALL_RPATH $ORIGIN
                                                    INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

add_transport(mpi MPI::MPI_C)
target_compile_definitions(tapegrad_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

if(TARGET tapegrad_cuda)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
    add_transport(nccl ${NCCL_LIBRARY} CUDA::cudart_static)
    target_include_directories(tapegrad_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  endif()
endif()
