# Each example, with what the end of its output must say after a short run.
set(audio_denoiser_ending "gain on unseen clips: -?[0-9.]+ dB")
set(classifier_ending "test accuracy: 0\\.[0-9]+")
set(custom_op_ending "gradcheck passed.*wrote custom_op.png")
set(dcgan_ending "wrote dcgan.png")
set(image_diffusion_ending "wrote image_diffusion.png")
set(own_denoiser_ending "wrote own_denoiser.png")

foreach(example audio_denoiser classifier custom_op dcgan image_diffusion own_denoiser)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE tapegrad)
  add_test(NAME examples.${example} COMMAND ${example} --steps 3)
  # The image examples need Debian's dataset-fashion-mnist.
  set_tests_properties(examples.${example} PROPERTIES LABELS examples
                       PASS_REGULAR_EXPRESSION "${${example}_ending}\n$"
                       SKIP_REGULAR_EXPRESSION "error: .*fashion-mnist.*No such file")
endforeach()

# A finished run would be left as it is.
add_test(NAME examples.forget_runs COMMAND ${CMAKE_COMMAND} -E rm -rf runs)
set_tests_properties(examples.forget_runs PROPERTIES LABELS examples FIXTURES_SETUP no_runs)
set_tests_properties(examples.dcgan examples.own_denoiser PROPERTIES FIXTURES_REQUIRED no_runs)

add_subdirectory(lv2)
