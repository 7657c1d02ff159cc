# A relocatable tree, and a Debian package of it. Users of the library need none of its
# dependencies' headers, so neither the CMake package nor the pkg-config file looks for them.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME tapegrad)

# All that is installed.
add_custom_target(tapegrad_all)
add_dependencies(tapegrad_all tapegrad tapegrad_modules)

function(install_completion shell path)
  install(CODE "
    set(file \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_DATADIR}/${path}\")
    cmake_path(GET file PARENT_PATH folder)
    file(MAKE_DIRECTORY \${folder})
    execute_process(COMMAND \"$<TARGET_FILE:tapegrad_cli>\" completion ${shell} OUTPUT_FILE \${file}
                    COMMAND_ERROR_IS_FATAL ANY)")
endfunction()

install(TARGETS tapegrad EXPORT tapegrad INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS tapegrad_ffmpeg tapegrad_onnx tapegrad_tiff DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/tapegrad TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tapegrad RENAME copyright)
# Dependencies outside the system's folders, as in a conda environment, are found where they were.
set_target_properties(tapegrad PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

if(TARGET tapegrad_cli)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(tapegrad_cli PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib}
                                                INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS tapegrad_cli)
  add_dependencies(tapegrad_all tapegrad_cli)
  if(NOT CMAKE_CROSSCOMPILING)
    install_completion(bash bash-completion/completions/tapegrad)
    install_completion(fish fish/vendor_completions.d/tapegrad.fish)
    install_completion(zsh zsh/vendor-completions/_tapegrad)
  endif()
endif()
# The back ends take minutes to compile, so a build of the program alone installs without them.
foreach(module cuda nccl mpi)
  string(REPLACE nccl cuda component ${module})
  if(TARGET tapegrad_${module})
    install(TARGETS tapegrad_${module} DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ${component} OPTIONAL)
    add_dependencies(tapegrad_all tapegrad_${module})
  endif()
endforeach()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tapegrad)
install(EXPORT tapegrad NAMESPACE tapegrad:: FILE tapegradConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(tapegradConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tapegradConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tapegrad.pc.in tapegrad.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tapegrad.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The tapegrad authors")
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
  set(CPACK_PACKAGE_DESCRIPTION "The program, the library and its headers.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_TAPEGRAD_PACKAGE_NAME tapegrad)
  set(CPACK_DEBIAN_TAPEGRAD_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_TAPEGRAD_PACKAGE_DEPENDS libdlpack-dev)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  # NVIDIA's libraries come under many package names, or under none.
  set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "tapegrad (= ${PROJECT_VERSION})")
  set(CPACK_DEBIAN_CUDA_DESCRIPTION "The CUDA back end. It needs cuBLAS, cuFFT and cuDNN 9.")
  set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "tapegrad (= ${PROJECT_VERSION}), openmpi-bin")
  set(CPACK_DEBIAN_MPI_DESCRIPTION "The MPI back end, for training in several processes.")
  get_cmake_property(CPACK_COMPONENTS_ALL COMPONENTS)
  include(CPack)
endif()
