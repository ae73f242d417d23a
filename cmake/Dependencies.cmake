# Gathers every library into the target caffe_dependencies.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT SLDNET_WHEELS_PYTHON)
  set(SLDNET_WHEELS_PYTHON "${Python_EXECUTABLE}")
endif()
execute_process(COMMAND "${SLDNET_WHEELS_PYTHON}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

find_package(Boost CONFIG REQUIRED COMPONENTS filesystem thread)
find_package(HDF5 REQUIRED COMPONENTS C HL)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(PkgConfig REQUIRED)
# Python's protobuf rejects the code that an older protoc writes.
find_package(Protobuf 3.19 REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(libraries REQUIRED IMPORTED_TARGET gflags libglog lmdb stb)

# The OpenMP build of OpenBLAS shares one thread pool with oneDNN and our
# kernels. Naming its folder keeps it, whichever build the system prefers.
find_library(OPENBLAS_LIBRARY openblas PATH_SUFFIXES openblas-openmp REQUIRED)
find_path(OPENBLAS_INCLUDE cblas.h PATH_SUFFIXES openblas-openmp openblas REQUIRED)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND NOT SLDNET_SYSTEM_ONEDNN)
  execute_process(
    COMMAND "${SLDNET_WHEELS_PYTHON}" -c [[
import importlib.metadata, os
files = importlib.metadata.files("onednn-devel-cpu-gomp")
config = next(file for file in files if file.name == "dnnl-config.cmake")
print(os.path.normpath(config.locate() / "../../../.."))
]]
    OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(ONEDNN_LIBRARY "${wheel}/lib/libdnnl.so.3")
  set(ONEDNN_INCLUDE "${wheel}/include")
else()
  find_library(ONEDNN_LIBRARY dnnl NO_CACHE REQUIRED)
  find_path(ONEDNN_INCLUDE dnnl.hpp NO_CACHE REQUIRED)
endif()

add_library(caffe_dependencies INTERFACE)
target_include_directories(caffe_dependencies SYSTEM INTERFACE
                           "${ONEDNN_INCLUDE}" "${OPENBLAS_INCLUDE}")
target_compile_definitions(caffe_dependencies INTERFACE BOOST_BIND_GLOBAL_PLACEHOLDERS
                           $<$<VERSION_GREATER_EQUAL:${libraries_libglog_VERSION},0.7>:GLOG_USE_GLOG_EXPORT>)
target_link_libraries(caffe_dependencies INTERFACE
  Boost::filesystem Boost::thread hdf5::hdf5 hdf5::hdf5_hl OpenMP::OpenMP_CXX PkgConfig::libraries
  protobuf::libprotobuf ZLIB::ZLIB "${ONEDNN_LIBRARY}" "${OPENBLAS_LIBRARY}")
