# make            set up .venv and build Caffe into it
# make demo       train and score on drawn figures
# make test       our tests, and upstream's for the parts of Caffe that we change
# make bench      time us beside PyTorch, ONNX Runtime and stock Caffe
# make wheel      put a wheel that needs no compiler into dist/
# make lint       ruff, mypy and clang-format
# make sanitize   the layer tests under AddressSanitizer and UBSan
# make check-cuda compile and link the CUDA build, and test it on a mock device; needs no GPU
# make gpu-bundle put all that tests and times the CUDA build into dist/gpu-bundle.tar.xz
# make clean      forget the build; .venv stays

PYTHON ?= python3
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
# 1 builds for the GPU too.
CUDA ?= $(shell { command -v nvcc && nvidia-smi -L | grep ^GPU; } >/dev/null 2>&1 && echo 1 || echo 0)
# The bundle runs under this Python's minor version.
BUNDLE_PYTHON ?= $(CURDIR)/$(BIN)/python

BIN := .venv/bin
CMAKE := cmake -S . -G Ninja -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python" $(CMAKE_FLAGS)
CUDA_WHEELS := .venv/.extra-cuda$(shell nvcc --version 2>/dev/null | sed -n 's/.*release \([0-9]*\).*/\1/p')
# Folders are listed too, so that a deleted file counts as a change.
SOURCES := CMakeLists.txt $(shell find cmake layers python/pycaffe)
CXX_SOURCES = $(shell find layers python/pycaffe tests -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh')

# Installs the project's Python half, in place, with the extras given.
pip_install = $(BIN)/python -m pip install --quiet --editable ".[$(1)]" \
	--config-settings wheel.cmake=false --config-settings editable.mode=inplace

.PHONY: all demo test test-upstream bench wheel lint sanitize check-cuda gpu-bundle clean
.NOTPARALLEL:

all: .venv/.caffe

.venv/.system: cmake/system-packages
	@cmake/system-packages $(PYTHON)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or newer is needed. Name one: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv
	@touch $@

.venv/.extra-%: pyproject.toml .venv/.system
	$(call pip_install,$*)
	@touch $@

# A change of CUDA counts as a change of the sources.
.venv/.with-cuda-%: .venv/.system
	@rm -f .venv/.with-cuda-* && touch $@

# Files move into .venv only after a good build, each in one rename, so that
# running programs are not disturbed.
.venv/.caffe: .venv/.extra-build .venv/.with-cuda-$(CUDA) $(if $(filter 1,$(CUDA)),$(CUDA_WHEELS)) $(SOURCES)
	@touch $@.started
	$(CMAKE) -B build --log-level=WARNING -DSLDNET_CUDA=$(CUDA)
	cmake --build build -j $(JOBS)
	@rm -rf .venv/.staged && cmake --install build --prefix .venv/.staged >/dev/null
	@cd .venv/.staged && find . -type d -exec mkdir -p ../{} \; -o -exec mv -f {} ../{} \;
	@rm -r .venv/.staged && mv $@.started $@

demo: all
	$(BIN)/sldnet demo

test: test-upstream .venv/.extra-peers
	$(BIN)/pytest

# test_draw needs Graphviz, and nothing that we change.
test-upstream: all .venv/.extra-test
	$(CMAKE) -B build --log-level=WARNING
	cmake --build build -j $(JOBS) --target upstream_tests
	cd build/caffe && GLOG_minloglevel=2 GLOG_logtostderr=1 ../bin/upstream_tests \
		--gtest_filter='-*GPU*' > ../upstream_tests.log || { cat ../upstream_tests.log; exit 1; }
	@tail -n 2 build/upstream_tests.log
	cd build/caffe/python/caffe/test && GLOG_minloglevel=2 "$(CURDIR)/$(BIN)/python" -m unittest \
		$$(ls test_*.py | grep -v test_draw)

bench: all .venv/.extra-peers
	$(BIN)/python -m benchmarks

wheel: all .venv/.extra-wheel
	@[ $(CUDA) = 0 ] || { echo "Wheels are for the CPU: make CUDA=0 wheel"; exit 1; }
	cmake/make-wheel .venv dist

lint: .venv/.extra-lint .venv/.extra-test .venv/.extra-peers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

# Python is not instrumented, so the sanitizer's runtime must be loaded first,
# and the C++ runtime with it for exceptions to work.
sanitize: all .venv/.extra-test .venv/.extra-peers
	$(CMAKE) -B build-sanitize --log-level=WARNING -DSLDNET_SANITIZE=ON
	cmake --build build-sanitize -j $(JOBS)
	PYTHONPATH="$(CURDIR)/build-sanitize/python" ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		$(BIN)/pytest --capture=sys tests/layers tests/caffe/test_pair_data.py

# The peers come first, since PyTorch pins NVIDIA's wheels.
check-cuda: all .venv/.extra-test .venv/.extra-peers $(CUDA_WHEELS)
	$(CMAKE) -B build-cuda --log-level=WARNING -DSLDNET_CUDA=1
	cmake --build build-cuda -j $(JOBS) --target all upstream_tests mock_gpu
	tests/cuda/check build-cuda $(BIN)/python

gpu-bundle: all $(CUDA_WHEELS)
	$(CMAKE) -B build-bundle --log-level=WARNING -DSLDNET_CUDA=1 \
		-DSLDNET_WHEELS_PYTHON="$(CURDIR)/$(BIN)/python" -DPython_EXECUTABLE="$(BUNDLE_PYTHON)"
	cmake --build build-bundle -j $(JOBS) --target all upstream_tests
	tests/cuda/make-bundle build-bundle "$(BUNDLE_PYTHON)" dist/gpu-bundle.tar.xz

clean:
	rm -rf build build-*/ .venv/.caffe
