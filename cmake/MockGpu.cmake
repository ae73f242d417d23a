# The target mock_gpu: mock/libcaffe.so, the same library with the kernels compiled as C++
# and tests/cuda/mock in place of the device. LD_LIBRARY_PATH makes it replace the real one.
set(mock "${PROJECT_SOURCE_DIR}/tests/cuda/mock")
if(NOT EXISTS "${mock}")
  return()
endif()
set(copies "${PROJECT_BINARY_DIR}/mock/sources")
file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS layers/*.cuh)
set(mock_kernels ${kernels} ${kernel_headers})
foreach(root "${PROJECT_SOURCE_DIR}/layers" "${CAFFE_DIR}/src/caffe" "${CAFFE_DIR}/include")
  list(APPEND copy_commands COMMAND "${Python_EXECUTABLE}" "${mock}/as_cpp.py" "${root}" "${copies}")
  string(REPLACE "${root}/" "${copies}/" mock_kernels "${mock_kernels}")
endforeach()
add_custom_command(OUTPUT ${mock_kernels} ${copy_commands}
                   DEPENDS ${kernels} ${kernel_headers} "${mock}/as_cpp.py")
add_custom_target(mock_sources DEPENDS ${mock_kernels})
list(FILTER mock_kernels INCLUDE REGEX "[.]cu$")
join_sources(mock_kernels 50)
set_source_files_properties(${mock_kernels} PROPERTIES LANGUAGE CXX
                            COMPILE_OPTIONS "-include;${mock}/kernels.hpp")

file(GLOB mock_libraries CONFIGURE_DEPENDS "${mock}/*.cpp")
add_library(mock_gpu SHARED EXCLUDE_FROM_ALL ${mock_kernels} ${mock_libraries})
add_dependencies(mock_gpu mock_sources)
target_include_directories(mock_gpu PRIVATE "${copies}")
target_compile_options(mock_gpu PRIVATE -O1 -fsanitize=float-cast-overflow,signed-integer-overflow
                       -fsanitize-undefined-trap-on-error)
target_link_libraries(mock_gpu PRIVATE host_code)
# Its calls must reach the mock even once PyTorch has loaded the real libraries.
target_link_options(mock_gpu PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(mock_gpu PROPERTIES OUTPUT_NAME caffe LIBRARY_OUTPUT_DIRECTORY mock)
