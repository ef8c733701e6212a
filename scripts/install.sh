#!/usr/bin/env bash
# Installs what the node needs from PyPI into a venv that also sees ROS and the system's packages.
# Usage: scripts/install.sh [--gpu] [VENV]      VENV is ~/sct_venv by default. Running it again is safe.
set -euo pipefail

source_folder=$(cd "$(dirname "$0")/.." && pwd)
venv=~/sct_venv
requirements=(-r "$source_folder/requirements.txt")

fail() {
    echo "install.sh: $1" >&2
    exit 1
}

for argument in "$@"; do
    case $argument in
        --gpu)
            PATH=$PATH:/usr/local/cuda/bin  # where JetPack has it; pycuda finds the toolkit by its compiler
            command -v nvcc > /dev/null ||
                fail "--gpu needs the CUDA toolkit. On a Jetson, run: sudo apt install nvidia-jetpack"
            requirements+=(-r "$source_folder/requirements-gpu.txt")
            ;;
        -*) fail "there is no option $argument. Usage: scripts/install.sh [--gpu] [VENV]" ;;
        *) venv=$argument ;;
    esac
done

if [ ! -x "$venv/bin/pip" ]; then
    python3 -m venv --system-site-packages "$venv" || fail "no venv could be made. Run: sudo apt install python3-venv"
fi
grep -q "include-system-site-packages = true" "$venv/pyvenv.cfg" ||
    fail "$venv does not see the system's packages, which ROS and TensorRT need. Name another folder."
touch "$venv/COLCON_IGNORE"
"$venv/bin/python3" -m pip install --constraint "$source_folder/constraints.txt" "${requirements[@]}"
echo "Done. Before colcon build, run: source $venv/bin/activate"
