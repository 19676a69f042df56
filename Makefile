TARGET := $(or $(CARGO_TARGET_DIR),target)/$(shell rustc --print host-tuple)
RELEASE := $(abspath $(TARGET)/release/nodeboot)
DEV := $(TARGET)/debug/nodeboot
TEST := cargo test --locked
# `make test` runs the lab on the dev build, which is made in seconds. The slow suites run the binary that is shipped.
DEV_LAB := $(TEST) --test lab --
LAB := NODEBOOT_BIN=$(RELEASE) $(DEV_LAB)
IS_ROOT := $(filter 0,$(shell id -u))
HAS_SHARED := $(wildcard ../shared/cases)
SCRIPTS := .ci/run $(filter-out %.rs %.hcl %.py,$(wildcard packaging/*)) assets/*.sh tests/lab/setup tests/lab/build/* tests/lab/rig/* \
	tests/fixtures/custom-script/handler tests/fixtures/kubeadm/install

.PHONY: bench build demo golden package test test-breakages test-packages test-release test-scenarios test-versions test-vm lint root

build:
	cargo build --locked --release
	packaging/check-binary $(RELEASE)

package: build
	packaging/make-packages $(RELEASE) target/package

demo: root build
	$(LAB) --ignored --nocapture --exact demo::demo

# A test that needs root or ../shared is counted as ignored, and then run here if it can be.
test:
	$(TEST) --no-fail-fast
	readelf --program-headers --dynamic $(DEV) >$(DEV).headers
	@! grep -E 'INTERP|NEEDED' $(DEV).headers || { echo '$(DEV) is not static.'; exit 1; }
ifneq ($(HAS_SHARED),)
	$(TEST) --lib --test cli -- --ignored
endif
ifneq ($(IS_ROOT),)
	$(DEV_LAB) --test-threads 4
ifneq ($(HAS_SHARED),)
	$(DEV_LAB) --ignored clusters::generated::
endif
else
	@# Asked for benchmarks, the runner counts every test as ignored.
	$(DEV_LAB) --bench --quiet
	@echo 'The lab was NOT RUN: it needs root.'
	@test -z "$$CI" || { echo 'In CI that is a failure.'; exit 1; }
endif

test-release: root build
	$(LAB) --ignored --nocapture the_release_build

test-scenarios: root build
	$(LAB) --ignored --test-threads 1 scenario $(if $(NODEBOOT_LAB_ETCD_3_6),,--skip etcd_3_6)

test-breakages: root build
	$(LAB) --include-ignored --test-threads 2 --skip scenario breakages::

# The filter also matches `scenarios::etcd_versions`.
test-versions: root build
	$(LAB) --ignored --test-threads 1 --skip scenario versions::

test-vm: root build
	$(LAB) --ignored --test-threads 1 vm::

test-packages: root package
	$(LAB) --ignored --test-threads 1 packaged::

bench: root build
	$(LAB) --ignored --nocapture --test-threads 1 bench:: $(if $(HAS_SHARED),,--skip generated_cluster)

golden:
	NODEBOOT_UPDATE_GOLDEN=1 cargo test --locked --lib golden

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --test lab -- -D warnings
	shellcheck $(SCRIPTS)
	ruff check --no-cache packaging
	mypy --strict --cache-dir /dev/null packaging/*.py
	packaging/check-dependencies

root:
	@test "$$(id -u)" = 0 || { echo 'The lab needs root.'; exit 1; }

docs/exit-codes.md: src/error/exit.rs
	{ sed '/^|---/q' $@; cargo run --quiet -- explain --output json | \
		jq -r '.[] | "| \(.code) | \(.alias) | \(.meaning) \(.advice) |"'; } >$@.new && mv $@.new $@
