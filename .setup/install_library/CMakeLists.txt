# Installs libposenc if it has been built, as the headers must install with no build step.
# A folder has an install script of its own, so the return() below leaves out these rules and no others.
install(CODE [[
if(NOT EXISTS "$<TARGET_FILE:posenc_library>")
  message(STATUS "posenc: installing the headers alone; for posenc::c and posenc::compiled, build posenc_library first")
  return()
endif()
]])

install(TARGETS posenc_library EXPORT posenc_c_targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS posenc_compiled EXPORT posenc_compiled_targets)
install(EXPORT posenc_c_targets FILE c-targets.cmake NAMESPACE posenc:: DESTINATION ${library_package_dir})
install(EXPORT posenc_compiled_targets FILE compiled-targets.cmake NAMESPACE posenc::
        DESTINATION ${library_package_dir})

# Only one kind of library is installed, so a static one must link without `pkg-config --static` too.
list(TRANSFORM posenc_cxx_runtime PREPEND " -l" OUTPUT_VARIABLE runtime)
list(JOIN runtime "" runtime)
if(NOT posenc_library_type STREQUAL "STATIC_LIBRARY")
  set(runtime "\nLibs.private:${runtime}")
endif()
file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT ${generated}/posenc-c.pc @ONLY CONTENT [[
includedir=${pcfiledir}/@pkgconfig_to_include@
libdir=${pcfiledir}/..

Name: posenc-c
Description: posenc's C interface
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lposenc@runtime@
]])
file(CONFIGURE OUTPUT ${generated}/posenc-compiled.pc @ONLY CONTENT [[
Name: posenc-compiled
Description: posenc with its kernels compiled (needs C++20)
Version: @PROJECT_VERSION@
Requires: posenc = @PROJECT_VERSION@, posenc-c = @PROJECT_VERSION@
Cflags: -DPOSENC_SEPARATE_COMPILATION
]])
install(FILES ${generated}/posenc-c.pc ${generated}/posenc-compiled.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
