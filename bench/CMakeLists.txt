add_executable(machine_time machine_time.cpp peak.cpp)
target_include_directories(machine_time PRIVATE ${TAPEGRAD_PRIVATE_INCLUDES})
target_link_libraries(machine_time PRIVATE tapegrad_internal fmt::fmt hwy::hwy)

if(TARGET known_ops)
  add_executable(op_time op_time.cpp)
  target_link_libraries(op_time PRIVATE known_ops)
endif()

add_executable(stream_time stream_time.cpp)
target_link_libraries(stream_time PRIVATE tapegrad)
