# A front for CMake and CTest.
#   make install PREFIX=DIR    by default /usr/local; DESTDIR stages it
#   make packages              a tarball and a Debian package, in the build folder
#   make uninstall             removes the files of the last `make install`
#   make test-packages         builds a clone, and uses each way of installing it; needs root and a Debian mirror
#   make test TESTS=REGEX      only the tests with matching names
#   make stress ROUNDS=N       in place of 1,000; SEED=N varies the moments at which Stylet is killed
#   make fuzz FUZZ_TIME=N      seconds for each target, in place of 60; TARGETS='NAME...' picks some
#   make bench ROWS='NAME...'  only those rows

BUILD ?= build
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
FUZZ_TIME ?= 60
JOBS ?= $(shell nproc)
STYLET = $(BUILD)/bin/stylet
MAKEFLAGS += --no-print-directory

SANITIZED = $(BUILD)-sanitize
define build_sanitized
	@scripts/packages install build demo test sanitize
	cmake -S . -B $(SANITIZED) --log-level=WARNING -DCMAKE_C_COMPILER=clang -DSTYLET_SANITIZE=ON $(CMAKE_FLAGS) \
		-DCMAKE_BUILD_TYPE=Sanitize -DCMAKE_C_FLAGS_SANITIZE='-O1 -gline-tables-only' >/dev/null
	cmake --build $(SANITIZED) --parallel $(JOBS) --target $(1)
endef

# The argument says whether to build the tests too.
define build
	@cmake -S . -B $(BUILD) --log-level=WARNING -DSTYLET_TESTS=$(1) $(CMAKE_FLAGS) >/dev/null && \
		cmake --build $(BUILD) --parallel $(JOBS) || { scripts/packages name build; exit 1; }
endef

.PHONY: all install uninstall packages test-packages demo test-programs test sanitize fuzz stress bench lint format clean
.NOTPARALLEL:

all:
	$(call build,OFF)

install: all
	umask 022 && DESTDIR='$(DESTDIR)' cmake --install $(BUILD) --prefix '$(PREFIX)' >/dev/null

uninstall:
	sed 's|^|$(DESTDIR)|' $(BUILD)/install_manifest.txt | xargs -d '\n' rm -f --

packages:
	@scripts/packages install build packages
	$(call build,OFF)
	packaging/make-packages $(BUILD)

test-packages:
	@scripts/packages install build packages test-packages
	tests/packaging/each-way

demo:
	@scripts/packages install build demo
	$(call build,OFF)
	$(STYLET) run examples/sqlite_steps.stp -- sqlite3 :memory: '.read examples/primes.sql'
	$(STYLET) record -o $(BUILD)/demo.trace -- sqlite3 :memory: '.read examples/primes.sql' >/dev/null
	$(STYLET) report --format html -o $(BUILD)/demo.html $(BUILD)/demo.trace
	@echo 'Open $(BUILD)/demo.html in a browser to see where the time went.'

test-programs:
	@scripts/packages install build demo test
	$(call build,ON)

test: test-programs
	cd $(BUILD) && ctest --parallel $(JOBS) --output-on-failure --no-tests=error $(if $(TESTS),-R '$(TESTS)')

sanitize:
	$(call build_sanitized,all)
	cd $(SANITIZED) && ctest --parallel $(JOBS) --output-on-failure --no-tests=error -L 'unit|fuzz'

fuzz:
	$(call build_sanitized,fuzz)
	@python3 -B tests/fuzz/run.py $(SANITIZED)/tests/fuzz/fuzz --seconds $(FUZZ_TIME) $(TARGETS)

stress:
	@scripts/packages install build demo test stress
	$(call build,ON)
	cd tests/stress && STYLET=$(abspath $(STYLET)) PYTHONPATH=../e2e python3 -B -m unittest stress stock_in_cache
	$(BUILD)/tests/unit/client/ir/ir_round_trip_test --whole

bench:
	@scripts/packages install build demo bench
	$(call build,OFF)
	@python3 bench/run.py $(STYLET) $(ROWS)

lint:
	@scripts/packages install build demo test lint
	$(call build,ON)
	scripts/lint $(BUILD)

format:
	scripts/sources | xargs clang-format -i

clean:
	rm -rf $(BUILD) $(SANITIZED)
