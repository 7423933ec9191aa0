PYTHON ?= python3
PEERS := target/peers
ISCE3 := target/isce3
RELEASED := target/released
TESTING := target/test-python

.PHONY: demo test bench bench-gpu lint dist test-conda system

# Simulates a scene and a stack, processes both, and leaves pictures in demo/.
demo: system
	cargo run --release --locked -- demo demo

# ALL=1 adds these, which start servers, browsers and clusters, or go through every format.
SLOW := storage:: cluster:: failures:: trials:: pair_bytes:: in_chromium watch:: formats:: sentinel1:: the_tutorial
test: export SWATHFLOW_TEST_PYTHON ?= $(abspath $(TESTING))/bin/python
test: system $(if $(SWATHFLOW_TEST_PYTHON),,$(TESTING)/ready)
	@scripts/need-packages mesa-vulkan-drivers
	cargo test --workspace --locked --no-fail-fast -- $(if $(ALL),,$(SLOW:%=--skip %))
	cargo test --workspace --examples --locked

lint: system
	cargo fmt --all --check
	rustfmt --check --edition 2024 examples/without-gdal/src/main.rs
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo clippy --no-default-features --locked -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --workspace --no-deps --locked

# BENCH="segment link" runs some of them, and BENCH=--record rewrites docs/performance.md.
# A pinned OpenBLAS kernel would slow the peers.
bench: $(PEERS)/ready $(ISCE3)/bin/python $(RELEASED)/target/release/swathflow
	cargo build --release --locked
	$(PEERS)/bin/pip install --quiet --force-reinstall --no-deps .
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE \
		$(PEERS)/bin/python bench-data/run.py target/release/swathflow $(BENCH)

bench-gpu:
	cargo run --release --locked -p swathflow-gpu --example gpu_speed

# Installs the last commit as users would, and leaves the crates, a Debian package and Python's in target/dist.
dist: system
	@scripts/need-packages dpkg-dev git python3-venv
	scripts/dist
	scripts/dist-python

test-conda:
	scripts/test-with-conda-gdal

system:
	@scripts/need-packages build-essential pkg-config libgdal-dev libsqlite3-dev

$(TESTING)/ready: tests/requirements.txt
	@scripts/need-packages python3-venv
	$(PYTHON) -m venv $(TESTING)
	$(TESTING)/bin/pip install --quiet -r $<
	touch $@

# Version 0.1, which the benchmark `release` is measured against.
$(RELEASED)/target/release/swathflow: | system
	mkdir -p $(RELEASED)
	git archive 25f2383 | tar -x -C $(RELEASED)
	cd $(RELEASED) && cargo build --release --locked --no-default-features --target-dir target

# s1reader 0.2.5 fails with NumPy 2.4.
$(ISCE3)/bin/python:
	micromamba create -qy -p $(abspath $(ISCE3)) -c conda-forge isce3 s1reader gdal 'numpy<2.4'

$(PEERS)/ready: bench-data/requirements.txt | system
	@scripts/need-packages default-jre-headless python3-dev python3-venv time
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet cython numpy setuptools wheel
	$(PEERS)/bin/pip install --quiet --no-build-isolation fast-slic==0.4.0 "gdal==$$(gdal-config --version)"
	$(PEERS)/bin/pip install --quiet -r $<
	touch $@
