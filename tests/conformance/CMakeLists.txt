add_executable(conformance case.cpp known_ops.cpp main.cpp run_case.cpp)
compile_by_folder(conformance)
# Ops are called through the public headers. Only the HDF5 reader comes from src/.
target_include_directories(conformance PRIVATE ${TAPEGRAD_PRIVATE_INCLUDES})
target_link_libraries(conformance PRIVATE tapegrad_internal fmt::fmt nlohmann_json::nlohmann_json)
# It spends its time in the library, and builds much faster this way.
target_compile_options(conformance PRIVATE -O0)
