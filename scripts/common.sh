# Sourced by the scripts beside it, which then run in the repository's root.
# shellcheck shell=bash disable=SC2034
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_packages=(g++ cmake ninja-build libcli11-dev libeigen3-dev libfmt-dev libnuma-dev libtomlplusplus-dev
                nlohmann-json3-dev)
test_packages=(git libbenchmark-dev libgmock-dev libgtest-dev python3-dev python3-venv)
lint_packages=(clang-format-19 clang-tidy-19)

# NVIDIA's packages leave nvcc off the PATH.
PATH=$PATH:/usr/local/cuda/bin
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

# Installs those of the given Debian packages that are missing.
install_packages() {
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  # One unreachable third-party source fails the update, yet these packages may still install.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# configure FOLDER [CMAKE OPTION...]
configure() {
  cmake -S . -B "$1" -G Ninja "${@:2}"
}

# Configures build/ with the tests and the Python module. The Python tools go into .venv.
configure_everything() {
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  .venv/bin/pip install --quiet --disable-pip-version-check --requirement scripts/python-tools.txt
  configure build -DBUILD_TESTING=ON -DXFERPLAN_PYTHON=ON -DPython_EXECUTABLE="$PWD/.venv/bin/python"
}
