# shellcheck shell=bash
# What the scripts that use the Python package share. Source it after setup.sh.
#
#   RONDO_PYTHON    a Python of the same version as python3, which has
#                   tests/python/requirements.txt; by default, one is made in build/pytorch

# shellcheck disable=SC2034,SC2154  # setup.sh sets root and python_tools.
torch_python=${RONDO_PYTHON:-$root/build/pytorch/bin/python}

# Builds the package in build/, and lets Python import it from there.
build_python_package() {
  install_packages python3-venv python3-dev
  install_python_tools
  configure "$root/build" -DRONDO_PYTHON=ON -DPython_EXECUTABLE="$python_tools/python"
  build "$root/build" rondo_python
  build "$root/build" rondo_command
  export PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$root/build/site-packages${PYTHONPATH:+:$PYTHONPATH}
}

install_pytorch() {
  local folder=$root/build/pytorch version
  [[ -z ${RONDO_PYTHON:-} ]] || return 0
  # conda-forge has a build for CPUs, which is a third of the size of PyPI's.
  if [[ ! -e $folder ]] && command -v micromamba >/dev/null; then
    version=$(python3 -c 'import sys; print(*sys.version_info[:2], sep=".")')
    micromamba create --quiet --yes --prefix "$folder" --channel conda-forge \
      "python=$version" pip pytorch-cpu >&2
  fi
  install_requirements "$folder" "$root/tests/python/requirements.txt"
}
