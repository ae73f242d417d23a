# Builds BVLC Caffe with layers/ compiled in. The build folder ends up with the
# tool in bin/caffe and an importable package in python/caffe.
cmake_minimum_required(VERSION 3.22)
project(sldnet LANGUAGES C CXX)

set(CAFFE_SOURCE "" CACHE PATH "A tarball or checkout of Caffe to use instead of downloading one")
if(DEFINED ENV{CAFFE_SOURCE})
  set_property(CACHE CAFFE_SOURCE PROPERTY VALUE "$ENV{CAFFE_SOURCE}")
endif()
option(SLDNET_SYSTEM_ONEDNN "Use the distribution's oneDNN, not Intel's wheel" OFF)
option(SLDNET_CUDA "Build for NVIDIA GPUs too" OFF)
set(SLDNET_WHEELS_PYTHON "" CACHE FILEPATH
    "The Python that has nanobind, oneDNN and NVIDIA's wheels, if pycaffe is for another")
option(SLDNET_SANITIZE "Check layers/ with AddressSanitizer and UBSan" OFF)

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/CaffeSource.cmake)

# The library.
set(generated "${PROJECT_BINARY_DIR}/generated")
set(package "${PROJECT_BINARY_DIR}/python/caffe")
file(MAKE_DIRECTORY "${generated}" "${package}")
add_custom_command(
  OUTPUT "${generated}/caffe/proto/caffe.pb.cc" "${generated}/caffe/proto/caffe.pb.h"
         "${package}/proto/caffe_pb2.py"
  COMMAND protobuf::protoc -I "${CAFFE_DIR}/src" --cpp_out "${generated}"
          --python_out "${PROJECT_BINARY_DIR}/python" caffe/proto/caffe.proto
  DEPENDS "${CAFFE_DIR}/src/caffe/proto/caffe.proto")

file(GLOB stock_core "${CAFFE_DIR}/src/caffe/*.cpp" "${CAFFE_DIR}/src/caffe/util/*.cpp")
file(GLOB stock_layers "${CAFFE_DIR}/src/caffe/layers/*.cpp")
file(GLOB stock_solvers "${CAFFE_DIR}/src/caffe/solvers/*.cpp")
file(GLOB_RECURSE our_sources CONFIGURE_DEPENDS layers/*.cpp)
# This one defines the same helper as sigmoid_layer.cpp.
set(lstm_unit "${CAFFE_DIR}/src/caffe/layers/lstm_unit_layer.cpp")
list(REMOVE_ITEM stock_layers "${lstm_unit}")
join_sources(stock_layers 20)
join_sources(stock_solvers 6)

add_library(host_code OBJECT "${generated}/caffe/proto/caffe.pb.cc" ${stock_layers} "${lstm_unit}"
            ${stock_solvers} ${stock_core} ${our_sources})
set_target_properties(host_code PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(host_code PUBLIC layers)
target_include_directories(host_code SYSTEM PUBLIC "${CAFFE_DIR}/include" "${generated}")
target_compile_definitions(host_code PUBLIC USE_HDF5 USE_LMDB CAFFE_VERSION=1.0.0
                           $<IF:$<BOOL:${SLDNET_CUDA}>,USE_NCCL,CPU_ONLY>)
target_link_libraries(host_code PUBLIC caffe_dependencies)
add_library(caffe SHARED)
target_link_libraries(caffe PUBLIC host_code)
if(SLDNET_CUDA)
  include(cmake/Cuda.cmake)
  include(cmake/MockGpu.cmake)
endif()
target_precompile_headers(host_code PRIVATE
  <algorithm> <filesystem> <fstream> <functional> <iostream> <map> <memory> <set> <sstream>
  <vector> <boost/shared_ptr.hpp> <glog/logging.h> <caffe/proto/caffe.pb.h>)
set_source_files_properties("${generated}/caffe/proto/caffe.pb.cc" PROPERTIES
                            SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O1)
set_property(SOURCE ${our_sources} APPEND PROPERTY COMPILE_OPTIONS -Wall -Wno-sign-compare)
if(SLDNET_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  set_property(SOURCE ${our_sources} APPEND PROPERTY COMPILE_OPTIONS ${sanitizers} -O1 -g1)
  set_source_files_properties(${our_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  target_link_options(caffe PUBLIC ${sanitizers})
endif()

# The tool.
add_executable(caffe_tool "${CAFFE_DIR}/tools/caffe.cpp")
target_link_libraries(caffe_tool PRIVATE caffe)
set_target_properties(caffe_tool PROPERTIES OUTPUT_NAME caffe RUNTIME_OUTPUT_DIRECTORY bin)

# pycaffe: upstream's Python files over our binding.
file(GLOB binding_sources CONFIGURE_DEPENDS python/pycaffe/*.cpp)
join_sources(binding_sources 10)
nanobind_add_module(_caffe NOMINSIZE ${binding_sources})
target_compile_options(_caffe PRIVATE -O1)
target_link_libraries(_caffe PRIVATE caffe)
# Hidden symbols would give the module empty layer and solver registries of its own.
set_target_properties(_caffe PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}"
                      CXX_VISIBILITY_PRESET default)
file(COPY "${CAFFE_DIR}/python/caffe/" DESTINATION "${package}"
     PATTERN test EXCLUDE PATTERN *.cpp EXCLUDE)
file(CONFIGURE OUTPUT "${package}/proto/__init__.py" CONTENT "")

include(cmake/UpstreamTests.cmake)
include(cmake/Install.cmake)
