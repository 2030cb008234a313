# Defines the target h5zwasm::h5zwasm, and h5zwasm_PLUGIN_DIR for HDF5_PLUGIN_PATH.

get_filename_component(h5zwasm_PLUGIN_DIR "${CMAKE_CURRENT_LIST_DIR}/../../../plugin" REALPATH)
get_filename_component(h5zwasm_INCLUDE_DIR "${CMAKE_CURRENT_LIST_DIR}/../../../include" REALPATH)

if(NOT TARGET h5zwasm::h5zwasm)
  add_library(h5zwasm::h5zwasm SHARED IMPORTED)
  set_target_properties(h5zwasm::h5zwasm PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${h5zwasm_INCLUDE_DIR}")
  if(WIN32)
    set_target_properties(h5zwasm::h5zwasm PROPERTIES
      IMPORTED_LOCATION "${h5zwasm_PLUGIN_DIR}/h5zwasm.dll"
      IMPORTED_IMPLIB "${CMAKE_CURRENT_LIST_DIR}/../../h5zwasm.lib")
  elseif(APPLE)
    set_target_properties(h5zwasm::h5zwasm PROPERTIES
      IMPORTED_LOCATION "${h5zwasm_PLUGIN_DIR}/libh5zwasm.dylib"
      IMPORTED_SONAME @rpath/libh5zwasm.dylib)
  else()
    set_target_properties(h5zwasm::h5zwasm PROPERTIES
      IMPORTED_LOCATION "${h5zwasm_PLUGIN_DIR}/libh5zwasm.so"
      IMPORTED_SONAME libh5zwasm.so)
  endif()
endif()
