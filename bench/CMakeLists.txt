add_executable(op_time op_time.cpp peak.cpp)
target_include_directories(op_time PRIVATE ${TAPEGRAD_PRIVATE_INCLUDES})
target_link_libraries(op_time PRIVATE tapegrad_internal fmt::fmt hwy::hwy)

add_executable(stream_time stream_time.cpp)
target_link_libraries(stream_time PRIVATE tapegrad)
