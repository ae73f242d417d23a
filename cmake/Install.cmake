# The layout of a virtual environment: bin/caffe, lib/libcaffe.so beside the
# oneDNN wheel's library, and the package in site-packages.
if(SKBUILD)
  set(bin "${SKBUILD_SCRIPTS_DIR}")
  set(lib "${SKBUILD_DATA_DIR}/lib")
  set(site_packages .)
else()
  set(bin bin)
  set(lib lib)
  set(site_packages "lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages")
endif()

cmake_path(GET OPENBLAS_LIBRARY PARENT_PATH openblas)
set(elsewhere "${openblas}" ${CUDA_LIBRARY_FOLDERS})
set_target_properties(caffe PROPERTIES INSTALL_RPATH "$ORIGIN;${elsewhere}")
set_target_properties(caffe_tool PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;${elsewhere}")
set_target_properties(_caffe PROPERTIES INSTALL_RPATH "$ORIGIN/../../..;${elsewhere}")

install(TARGETS caffe caffe_tool RUNTIME DESTINATION "${bin}" LIBRARY DESTINATION "${lib}")
install(TARGETS _caffe LIBRARY DESTINATION "${site_packages}/caffe")
install(DIRECTORY "${package}" DESTINATION "${site_packages}"
        PATTERN *.so EXCLUDE PATTERN __pycache__ EXCLUDE)
install(FILES "${CAFFE_DIR}/LICENSE" DESTINATION "${site_packages}/caffe")
