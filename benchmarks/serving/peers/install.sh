#!/bin/sh
# Installs the serving benchmark's peers under a folder, each in a virtual environment of its own,
# since their versions of protobuf and numpy clash with floorcast's. They need Python 3.11.
set -eu
peers=${1:?usage: install.sh FOLDER}
uv=$(dirname "$0")/../../../build/uv/bin/uv

install() {
    environment=$peers/$1
    shift
    "$uv" venv --quiet --no-project --python "${PYTHON:-3.11}" "$environment"
    "$uv" pip install --quiet --no-config --python "$environment/bin/python" "$@"
}

install mlserver mlserver==1.7.1 mlserver-lightgbm==1.7.1
install triton nvidia-pytriton==0.7.0
