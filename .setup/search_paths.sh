# shellcheck shell=bash disable=SC2154
# A user may point either CMake or pkg-config at their own libraries. The scripts use both, so each is told the other's.

share_search_paths() {
  local prefix prefixes folders=${Eigen3_DIR:+$Eigen3_DIR/../../pkgconfig:}
  IFS=: read -ra prefixes <<< "${CMAKE_PREFIX_PATH:-}"
  for prefix in ${prefixes[@]+"${prefixes[@]}"}; do folders+=$prefix/share/pkgconfig:$prefix/lib/pkgconfig:; done
  if [[ -n ${PKG_CONFIG_PATH:-}${PKG_CONFIG_LIBDIR:-} ]] && is_present libeigen3-dev; then
    export CMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH:+$CMAKE_PREFIX_PATH:}$source_dir/.setup/eigen_by_pkg_config
  fi
  [[ -z $folders ]] || export PKG_CONFIG_PATH=$folders${PKG_CONFIG_PATH:-}
}
share_search_paths
