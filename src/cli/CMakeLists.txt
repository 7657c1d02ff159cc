find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tapegrad_cli ${sources})
compile_by_folder(tapegrad_cli)
set_target_properties(tapegrad_cli PROPERTIES OUTPUT_NAME tapegrad)
target_link_libraries(tapegrad_cli PRIVATE tapegrad CLI11::CLI11 fmt::fmt)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS
                                                TAPEGRAD_VERSION="${PROJECT_VERSION}")
# The program spends its time in the library, and optimising the parser takes half a minute.
target_compile_options(tapegrad_cli PRIVATE -O0)
