TARGET := $(or $(CARGO_TARGET_DIR),target)/$(shell rustc --print host-tuple)
RELEASE := $(abspath $(TARGET)/release/nodeboot)
# The lab runs the binary that is shipped.
LAB := NODEBOOT_BIN=$(RELEASE) cargo test --locked --test lab --
SCRIPTS := .ci/run packaging/check-binary assets/*.sh tests/lab/setup tests/lab/build/* tests/lab/rig/*

.PHONY: build demo test test-scenarios test-versions test-vm lint root

build:
	cargo build --locked --release
	packaging/check-binary $(RELEASE)

demo: root build
	$(LAB) --ignored --nocapture --exact demo::demo

test:
	cargo test --locked
ifeq ($(shell id -u),0)
	$(MAKE) build
	$(LAB) --test-threads 3
else
	@echo 'The lab was SKIPPED: it needs root.'
	@test -z "$$CI" || { echo 'In CI that is a failure.'; exit 1; }
endif

test-scenarios: root build
	$(LAB) --ignored --test-threads 1 scenarios::

test-versions: root build
	$(LAB) --ignored --test-threads 1 versions::

test-vm: root build
	$(LAB) --ignored --test-threads 1 vm::

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --test lab -- -D warnings
	shellcheck $(SCRIPTS)

root:
	@test "$$(id -u)" = 0 || { echo 'The lab needs root.'; exit 1; }
