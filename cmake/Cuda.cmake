# Adds the CUDA sources to the library. The compiler and its runtime come from the
# toolkit, and NVIDIA's other libraries from its wheels.
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Turing, Ampere and Ada, and Hopper. Later GPUs compile Hopper's PTX as they load it.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
endif()
enable_language(CUDA)
set_target_properties(caffe PROPERTIES CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}"
                      CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Shared)
string(REGEX MATCH "^[0-9]+" cuda_major "${CMAKE_CUDA_COMPILER_VERSION}")
if(cuda_major EQUAL 12)
  set(wheels cublas-cu12 curand-cu12 cudnn-cu12 nccl-cu12)
elseif(cuda_major EQUAL 13)
  set(wheels cublas curand cudnn-cu13 nccl-cu13)
else()
  message(FATAL_ERROR "nvcc is of CUDA ${cuda_major}, not 12 or 13. `make CUDA=0` builds for the CPU.")
endif()

find_library(cudart cudart HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} NO_CACHE REQUIRED)
set(cuda_libraries "")
foreach(wheel IN LISTS wheels)
  execute_process(
    COMMAND "${SLDNET_WHEELS_PYTHON}" -c [[
import importlib.metadata, sys
files = importlib.metadata.files(f"nvidia-{sys.argv[1]}")
print(next(f for f in files if f.name.startswith(f"lib{sys.argv[1].split('-')[0]}.so")).locate())
]] ${wheel}
    OUTPUT_VARIABLE library OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  list(APPEND cuda_libraries "${library}")
endforeach()
list(TRANSFORM cuda_libraries REPLACE "/[^/]+$" "" OUTPUT_VARIABLE CUDA_LIBRARY_FOLDERS)
list(TRANSFORM CUDA_LIBRARY_FOLDERS REPLACE "/lib$" "/include" OUTPUT_VARIABLE cuda_headers)
# The toolkit's folder goes last, since it may hold another cuBLAS.
cmake_path(GET cudart PARENT_PATH toolkit)
list(APPEND CUDA_LIBRARY_FOLDERS "${toolkit}")
list(REMOVE_DUPLICATES CUDA_LIBRARY_FOLDERS)
# Its headers come first: a wheel's folder may hold the headers of another runtime.
target_include_directories(caffe_dependencies SYSTEM INTERFACE
                           ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${cuda_headers})
target_link_libraries(caffe_dependencies INTERFACE ${cuda_libraries} "${cudart}")

file(GLOB_RECURSE stock_kernels "${CAFFE_DIR}/src/caffe/*.cu")
list(FILTER stock_kernels EXCLUDE REGEX "/(cudnn_|test_)[^/]*$")
file(GLOB_RECURSE our_kernels CONFIGURE_DEPENDS layers/*.cu)
set(kernels ${stock_kernels} ${our_kernels})
join_sources(stock_kernels 30)
join_sources(our_kernels 30)
target_sources(caffe PRIVATE ${stock_kernels} ${our_kernels})
# Calling host code from a kernel is only a warning by default.
target_compile_options(caffe PRIVATE --extended-lambda --Werror=cross-execution-space-call)
