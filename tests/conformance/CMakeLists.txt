# bench/op_time calls the ops through this table too.
add_library(known_ops OBJECT case.cpp known_ops.cpp)
# Ops are called through the public headers. Only the HDF5 reader comes from src/.
target_include_directories(known_ops PUBLIC ${TAPEGRAD_PRIVATE_INCLUDES})
target_link_libraries(known_ops PUBLIC tapegrad_internal fmt::fmt nlohmann_json::nlohmann_json)

add_executable(conformance main.cpp run_case.cpp)
target_link_libraries(conformance PRIVATE known_ops)

foreach(target known_ops conformance)
  compile_by_folder(${target})
  # They spend their time in the library, and build much faster this way.
  target_compile_options(${target} PRIVATE -O0)
endforeach()
