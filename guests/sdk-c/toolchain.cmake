# Makes CMake build for the sandbox. `h5zwasm build` puts the tools and the library beside this file.
set(H5ZWASM TRUE)
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR wasm32)

if(CMAKE_HOST_WIN32)
  set(H5ZWASM_SCRIPT .cmd)
endif()
set(CMAKE_C_COMPILER "${CMAKE_CURRENT_LIST_DIR}/cc${H5ZWASM_SCRIPT}")
set(CMAKE_CXX_COMPILER "${CMAKE_CURRENT_LIST_DIR}/c++${H5ZWASM_SCRIPT}")
set(CMAKE_AR "${CMAKE_CURRENT_LIST_DIR}/ar${H5ZWASM_SCRIPT}" CACHE FILEPATH "")
set(CMAKE_RANLIB "${CMAKE_CURRENT_LIST_DIR}/ranlib${H5ZWASM_SCRIPT}" CACHE FILEPATH "")
set(CMAKE_LINK_DEPENDS_USE_LINKER FALSE)
set(CMAKE_CXX_SCAN_FOR_MODULES FALSE)

# A probe must be linked as a program. In a module nothing calls `main`, so the linker would drop it
# with all that the probe looks for.
get_property(H5ZWASM_IS_PROBE GLOBAL PROPERTY IN_TRY_COMPILE)
if(H5ZWASM_IS_PROBE)
  add_link_options(-mexec-model=command)
endif()

foreach(language C CXX)
  set(CMAKE_EXECUTABLE_SUFFIX_${language} ".wasm")
  set(CMAKE_${language}_STANDARD_LIBRARIES "\"${CMAKE_CURRENT_LIST_DIR}/libh5zwasm_compressor.a\"")
endforeach()

# This machine's libraries are native code, and a compressor has one thread.
set(CMAKE_FIND_ROOT_PATH "${CMAKE_SOURCE_DIR}")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_LIBDIR} "${CMAKE_CURRENT_LIST_DIR}")
unset(ENV{PKG_CONFIG_PATH})
set(CMAKE_DISABLE_FIND_PACKAGE_OpenMP TRUE)
set(BUILD_SHARED_LIBS OFF CACHE BOOL "")
