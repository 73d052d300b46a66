# Lets find_package take the Eigen that pkg-config names. The run scripts offer it after the user's own CMake paths.
find_package(PkgConfig REQUIRED QUIET)
pkg_check_modules(posenc_eigen REQUIRED QUIET eigen3)
set(Eigen3_VERSION ${posenc_eigen_VERSION})
add_library(Eigen3::Eigen INTERFACE IMPORTED)
target_include_directories(Eigen3::Eigen INTERFACE ${posenc_eigen_INCLUDE_DIRS})
