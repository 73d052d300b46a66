# shellcheck shell=bash
# Eigen 5, which Debian lacks, from conda-forge. It is kept outside the source tree. Needs packages.sh.

# eigen5_prefix: prints the prefix of an installed Eigen 5, installing one unless POSENC_EIGEN5 names the user's own.
eigen5_prefix() {
  local prefix=${POSENC_EIGEN5:-${XDG_CACHE_HOME:-$HOME/.cache}/posenc/eigen-5}
  if [[ -z ${POSENC_EIGEN5:-} && ! -f $prefix/complete ]]; then
    has_command micromamba || fail "please install micromamba, or set POSENC_EIGEN5 to the prefix of an installed Eigen 5"
    say "installing with micromamba into $prefix: eigen=5"
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge eigen=5 >&2 ||
      fail "micromamba could not install Eigen 5"
    touch "$prefix/complete"
  fi
  [[ -f $prefix/include/eigen3/Eigen/Version ]] || fail "there is no Eigen 5 in $prefix/include/eigen3"
  echo "$prefix"
}
