#!/usr/bin/env bash
# Prepares Nightloop's own Python environment on first use, then hands over. Written for bash 3.2.
set -euo pipefail

self=${BASH_SOURCE[0]}
[[ $self == /* ]] || self=$PWD/${self#./}
while [ -L "$self" ]; do
  target=$(readlink "$self")
  if [[ $target == /* ]]; then self=$target; else self=${self%/*}/$target; fi
done
here=${self%/*}
env=$here/.loop-env

fail() {
  echo "nightloop: $1" >&2
  exit 1
}

find_python() {
  for name in "$@"; do
    "$name" -c 'import sys; sys.exit(1) if sys.version_info < (3, 15) else print(sys.executable)' 2>/dev/null && return
  done
  return 1
}

install() {
  # An environment that was made with an older Python is made again.
  find_python "$env/bin/python" >/dev/null || rm -rf "$env"
  if command -v uv >/dev/null; then
    [ -x "$env/bin/python" ] || uv venv --quiet --clear --no-project --python '>=3.15' "$env" || return
    uv pip install --quiet --compile-bytecode --python "$env/bin/python" -r "$1" || return
  else
    python=$(find_python python3 python3.15 python) ||
      fail "Python 3.15 or newer is needed. Install it, or install uv, and run this again."
    "$env/bin/python" -m pip --version >/dev/null 2>&1 || "$python" -m venv --clear "$env" || return
    "$env/bin/python" -I -m pip install --quiet --disable-pip-version-check -r "$1" || return
  fi
  # A relative path, so the clone can be moved.
  for site in "$env"/lib/python*/site-packages; do echo ../../../.. >"$site/nightloop.pth"; done
}

prepare() {
  if [ -x "$env/bin/python" ] && [ -f "$env/$1" ] && [ ! "$here/$1" -nt "$env/$1" ]; then return; fi
  echo "nightloop: installing $1 into $env (first use only)" >&2
  install "$here/$1" >&2 ||
    fail "could not prepare $env. Check the message above (Debian needs the python3-venv package) and run this again."
  touch "$env/$1"
}

prepare requirements.txt
if [ "${1-}" = test ]; then
  prepare requirements-dev.txt
  shift
  exec bash "$here/tests/run" "$@"
fi
export NIGHTLOOP_COMMAND=$0 # so that advice names the command as the user typed it
[[ $0 == */* ]] || NIGHTLOOP_COMMAND=./$0 # after `bash loop.sh`
exec "$env/bin/python" -I -m nightloop "$@"
