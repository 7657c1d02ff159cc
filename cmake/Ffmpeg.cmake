# libtapegrad_ffmpeg.so, which libtapegrad.so loads from its own folder for the first clip that
# libsndfile cannot read.

pkg_check_modules(FFMPEG REQUIRED IMPORTED_TARGET libavcodec>=59.37 libavformat libavutil libswresample)

add_library(tapegrad_ffmpeg MODULE ${PROJECT_SOURCE_DIR}/src/io/ffmpeg/decoder.cpp)
target_include_directories(tapegrad_ffmpeg PRIVATE ${PROJECT_SOURCE_DIR}/include
                                                   ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tapegrad_ffmpeg PRIVATE PkgConfig::FFMPEG)
target_link_options(tapegrad_ffmpeg PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(tapegrad_ffmpeg PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(tapegrad tapegrad_ffmpeg)
