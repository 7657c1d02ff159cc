# The formats whose libraries libtapegrad.so loads from its own folder, for the first file that needs
# them. FFmpeg and protobuf are slow to load. libtiff brings C++ libraries, which would bind to the
# templates of a plug-in that uses tapegrad, and so keep it from being unloaded.

find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
pkg_check_modules(FFMPEG REQUIRED IMPORTED_TARGET libavcodec>=59.37 libavformat libavutil libswresample)
pkg_check_modules(TIFF REQUIRED IMPORTED_TARGET libtiff-4>=4.5)

# Whatever links to tapegrad has them built. They link to its file, since its target would make
# them depend on themselves.
add_library(tapegrad_modules INTERFACE)
target_link_libraries(tapegrad INTERFACE $<BUILD_INTERFACE:tapegrad_modules>)

function(add_module name)
  add_library(tapegrad_${name} MODULE ${PROJECT_SOURCE_DIR}/src/io/on_demand/${name}.cpp)
  target_include_directories(tapegrad_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include
                                                      ${TAPEGRAD_PRIVATE_INCLUDES})
  target_link_libraries(tapegrad_${name} PRIVATE $<TARGET_LINKER_FILE:tapegrad> fmt::fmt ${ARGN})
  target_link_options(tapegrad_${name} PRIVATE LINKER:--no-undefined
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/module_exports.map)
  set_target_properties(tapegrad_${name} PROPERTIES INSTALL_RPATH $ORIGIN
                                                    INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(tapegrad_${name} tapegrad)
  add_dependencies(tapegrad_modules tapegrad_${name})
endfunction()

add_module(ffmpeg PkgConfig::FFMPEG)
add_module(tiff PkgConfig::TIFF)
add_module(onnx onnx)
