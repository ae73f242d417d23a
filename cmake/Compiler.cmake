# No -march: kernels choose their instruction set at run time.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# These let loops with sqrt, min and max vectorise, and change no result.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-trapping-math;-fno-semantic-interposition>")

find_program(CCACHE ccache)
if(CCACHE)
  # Relative paths let checkouts share results. The rest admits the precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime "${CCACHE}")
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fpch-preprocess>)
endif()

# Replaces the sources in the list `name` by files that each include `count` of
# them, which saves parsing the same headers again. CMake's own unity builds
# include by absolute path, which defeats ccache.
function(join_sources name count)
  list(GET ${name} 0 sample)
  cmake_path(GET sample EXTENSION LAST_ONLY extension)
  set(folder "${PROJECT_BINARY_DIR}/joined")
  set(joined "")
  list(LENGTH ${name} length)
  math(EXPR last "${length} - 1")
  foreach(first RANGE 0 ${last} ${count})
    list(SUBLIST ${name} ${first} ${count} batch)
    set(text "")
    foreach(source IN LISTS batch)
      file(RELATIVE_PATH source "${folder}" "${source}")
      string(APPEND text "#include \"${source}\"\n")
    endforeach()
    file(CONFIGURE OUTPUT "${folder}/${name}_${first}${extension}" CONTENT "${text}")
    list(APPEND joined "${folder}/${name}_${first}${extension}")
  endforeach()
  set(${name} ${joined} PARENT_SCOPE)
endfunction()
