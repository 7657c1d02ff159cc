# libtapegrad.so exports what the public headers declare, and under a private version what its
# modules need. tapegrad_internal is the same objects with all symbols, for tests and benchmarks.

# What the modules import beyond the public API. A name that is missing here fails their link.
set(module_imports
    detail::formatted* io::allocate* io::EncodedImage::check_size* register_backend*
    Access* gpu_storage* running_backend*
    kernels::slots::* kernels::Loop::plan* kernels::Reduction::Reduction* kernels::per_channel*
    kernels::multiply* kernels::with_size*)
list(TRANSFORM module_imports PREPEND tapegrad::)

file(GLOB_RECURSE public_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/tapegrad/*.h)
set(script ${CMAKE_CURRENT_LIST_DIR}/WriteVersionScripts.cmake)
set_property(TARGET tapegrad APPEND PROPERTY LINK_DEPENDS ${script} ${public_headers})
add_custom_command(
  TARGET tapegrad PRE_LINK
  COMMAND ${CMAKE_COMMAND} "-DHEADERS=${public_headers}" "-DOBJECTS=$<TARGET_OBJECTS:tapegrad>"
          "-DMODULE_IMPORTS=${module_imports}" -DNM=${CMAKE_NM} -DVERSION=${PROJECT_VERSION}
          -DFOLDER=${PROJECT_BINARY_DIR} -P ${script}
  VERBATIM)

# It has the library's name, so that a module binds to it rather than load a second copy.
set(internal_folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/internal)
add_library(tapegrad_internal SHARED EXCLUDE_FROM_ALL $<TARGET_OBJECTS:tapegrad>)
add_dependencies(tapegrad_internal tapegrad tapegrad_modules)
set_target_properties(
  tapegrad_internal PROPERTIES OUTPUT_NAME tapegrad LIBRARY_OUTPUT_DIRECTORY ${internal_folder}
                               LINKER_LANGUAGE CXX LINK_DEPENDS $<TARGET_FILE:tapegrad>)
target_include_directories(tapegrad_internal INTERFACE ${PROJECT_SOURCE_DIR}/include)

# A library looks for its modules beside itself.
file(MAKE_DIRECTORY ${internal_folder})
foreach(module cuda ffmpeg mpi nccl onnx tiff)
  file(CREATE_LINK ../libtapegrad_${module}.so ${internal_folder}/libtapegrad_${module}.so SYMBOLIC)
endforeach()

foreach(library tapegrad tapegrad_internal)
  set_target_properties(${library} PROPERTIES VERSION ${PROJECT_VERSION}
                                              SOVERSION ${PROJECT_VERSION_MAJOR})
  target_link_libraries(${library} PRIVATE ${TAPEGRAD_DEPENDENCIES})
  # nodelete: unloading a library that has started threads crashes them.
  target_link_options(${library} PRIVATE LINKER:-z,nodelete
                      LINKER:--dynamic-list=${PROJECT_SOURCE_DIR}/cmake/shared_variables.list
                      LINKER:--version-script=${PROJECT_BINARY_DIR}/${library}.map)
endforeach()
