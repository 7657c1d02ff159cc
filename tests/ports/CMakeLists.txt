# A user's project, which scripts/check-install builds against the installed package.
cmake_minimum_required(VERSION 3.25)
project(ports LANGUAGES CXX)
find_package(tapegrad 0.1 REQUIRED)
enable_testing()

file(GLOB sources *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM port)
  add_executable(${port} ${source})
  target_link_libraries(${port} PRIVATE tapegrad::tapegrad)
  add_test(NAME ${port} COMMAND ${port} ${PROJECT_SOURCE_DIR}/cases/${port}.safetensors)
endforeach()
