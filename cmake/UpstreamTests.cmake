# The target upstream_tests: Caffe's own C++ tests of each part that we patch or replace.
set(upstream_test_sources
    blob caffe_main common gradient_based_solver io layer_factory net protobuf scale_layer solver
    solver_factory syncedmem)
list(TRANSFORM upstream_test_sources REPLACE ".+" "${CAFFE_DIR}/src/caffe/test/test_\\0.cpp")
join_sources(upstream_test_sources 6)

add_executable(upstream_tests EXCLUDE_FROM_ALL ${upstream_test_sources}
               "${CAFFE_DIR}/src/gtest/gtest-all.cpp")
target_include_directories(upstream_tests SYSTEM PRIVATE "${CAFFE_DIR}/src")
target_compile_definitions(upstream_tests PRIVATE GTEST_HAS_TR1_TUPLE=0)
# The tests are small, so compiling is what takes the time.
target_compile_options(upstream_tests PRIVATE -O0 -w)
target_link_libraries(upstream_tests PRIVATE caffe)
set_target_properties(upstream_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY bin)
