# make            set up .venv and build Caffe into it
# make demo       train and score on drawn figures
# make test       our tests, and upstream's for the parts of Caffe that we change
# make bench      time us beside PyTorch, ONNX Runtime and stock Caffe
# make wheel      put a wheel that needs no compiler into dist/
# make lint       ruff, mypy and clang-format
# make sanitize   the layer tests under AddressSanitizer and UBSan
# make clean      forget the build; .venv stays

PYTHON ?= python3
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

BIN := .venv/bin
CMAKE := cmake -S . -G Ninja -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python" $(CMAKE_FLAGS)
# Folders are listed too, so that a deleted file counts as a change.
SOURCES := CMakeLists.txt $(shell find cmake layers python/pycaffe)
CXX_SOURCES = $(shell find layers python/pycaffe tests -name '*.[ch]pp' -o -name '*.cu')

# Installs the project's Python half, in place, with the extras given.
pip_install = $(BIN)/python -m pip install --quiet --editable ".[$(1)]" \
	--config-settings wheel.cmake=false --config-settings editable.mode=inplace

.PHONY: all demo test test-upstream bench wheel lint sanitize clean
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

# Files move into .venv only after a good build, each in one rename, so that
# running programs are not disturbed.
.venv/.caffe: .venv/.extra-build $(SOURCES)
	@touch $@.started
	$(CMAKE) -B build --log-level=WARNING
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

clean:
	rm -rf build build-sanitize .venv/.caffe
