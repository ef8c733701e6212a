PYTHON ?= python3
# The newest Python for which all wheels exist. The venv gets it unless PYTHON is given or ROS brings its own.
PREFERRED_PYTHON := $(if $(ROS_DISTRO)$(filter-out python3,$(PYTHON)),,$(shell command -v python$$(cat .python-version)))
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# A sourced ROS installation is used as it is, with the numpy that it needs. Without one, rclpy comes as wheels.
ROS_EXTRA := $(if $(ROS_DISTRO),,,ros)
CONSTRAINTS := $(if $(ROS_DISTRO),--constraint constraints.txt)
# These need a newer numpy than Humble has.
NEW_NUMPY_EXTRAS := $(if $(ROS_DISTRO),,,view,metrics)

.PHONY: demo test lint setup gpu-check check-colcon check-arm check-arm-quick

demo: .venv/.demo
	$(BIN)/sct demo

test: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/.setup

# Installs nothing: it runs on the Python that has your TensorRT, pycuda or PyTorch.
gpu-check:
	$(if $(VIRTUAL_ENV),python3,$(firstword $(wildcard $(BIN)/python) $(PYTHON))) -m sct_ros gpu-check

# These build other systems with micromamba; docs/deployment.md says what they need.
check-colcon: setup
	$(BIN)/python -m pytest test/platforms/check_colcon.py

check-arm: setup
	$(BIN)/python -m pytest test/platforms/check_arm.py

check-arm-quick: setup
	$(BIN)/python -m pytest test/platforms/check_arm.py -k "(doctor and 8_cores) or alone or aborts"

$(BIN)/python:
	$(or $(PREFERRED_PYTHON),$(PYTHON)) -m venv $(if $(ROS_DISTRO),--system-site-packages) .venv || { rm -rf .venv; exit 1; }

.venv/.demo: setup.py requirements.txt | $(BIN)/python
	$(PIP) $(CONSTRAINTS) --editable ".[demo$(ROS_EXTRA)]"
	touch $@

.venv/.setup: setup.py requirements.txt requirements-dev.txt test/requirements-messages.txt test/messages.py | $(BIN)/python
	$(PIP) $(CONSTRAINTS) --editable ".[all,train,dask$(ROS_EXTRA)$(NEW_NUMPY_EXTRAS)]" -r requirements-dev.txt $(if $(ROS_DISTRO),,-r test/requirements-messages.txt)
	$(if $(ROS_DISTRO),,$(BIN)/python test/messages.py)
	$(BIN)/python -c "from sct_ros.scene.pipeline import load_all_kernels; load_all_kernels()"
	touch $@ .venv/.demo
