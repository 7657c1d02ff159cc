# Run by the target gpu_check_pack. It copies scripts/gpu-check and all that it needs, in the layout
# of a built checkout, and archives that. Only glibc and NVIDIA's libraries are left to the machine.

set(pack ${BINARY_DIR}/gpu-check)
set(build ${pack}/build/release)
file(REMOVE_RECURSE ${pack})

# The two links of the library have one name. LIBRARY has all symbols, and so serves every program.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${PROGRAMS} ${TESTS} MODULES ${LIBRARY} ${BACKEND}
     RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv)\\.so" "^libcu(blas|da|dnn|fft)"
                         "^libtapegrad\\.so")
file(COPY ${libraries} ${LIBRARY} ${BACKEND} DESTINATION ${build}/lib FOLLOW_SYMLINK_CHAIN)
file(COPY ${PROGRAMS} DESTINATION ${build}/bin)
file(COPY ${TESTS} DESTINATION ${build}/tests)
file(COPY ${SOURCE_DIR}/scripts/gpu-check DESTINATION ${pack}/scripts)
file(COPY ${SOURCE_DIR}/bench/gpu_steps.py ${SOURCE_DIR}/bench/gpu_workloads.py
          ${SOURCE_DIR}/bench/measure.py ${SOURCE_DIR}/bench/peer
     DESTINATION ${pack}/bench PATTERN __pycache__ EXCLUDE)
if(CASES)
  file(COPY_FILE ${CASES} ${pack}/cases.h5)
endif()

execute_process(COMMAND ${CMAKE_COMMAND} -E tar czf gpu-check.tar.gz gpu-check
                WORKING_DIRECTORY ${BINARY_DIR} COMMAND_ERROR_IS_FATAL ANY)
file(SIZE ${pack}.tar.gz bytes)
math(EXPR megabytes "${bytes} / 1000000")
message(STATUS "${pack}.tar.gz has ${megabytes} MB")
