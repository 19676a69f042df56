TARGET := $(or $(CARGO_TARGET_DIR),target)/$(shell rustc --print host-tuple)
RELEASE := $(abspath $(TARGET)/release/nodeboot)
# The lab runs the binary that is shipped.
LAB := NODEBOOT_BIN=$(RELEASE) cargo test --locked --test lab --
SCRIPTS := .ci/run $(filter-out %.rs %.hcl,$(wildcard packaging/*)) assets/*.sh tests/lab/setup tests/lab/build/* tests/lab/rig/*

.PHONY: bench build demo package test test-packages test-scenarios test-versions test-vm lint root

build:
	cargo build --locked --release
	packaging/check-binary $(RELEASE)

package: build
	packaging/make-packages $(RELEASE) target/package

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
	$(LAB) --ignored --test-threads 1 scenario

test-versions: root build
	$(LAB) --ignored --test-threads 1 versions::

test-vm: root build
	$(LAB) --ignored --test-threads 1 vm::

test-packages: root package
	$(LAB) --ignored --test-threads 1 packaged::

bench: root build
	$(LAB) --ignored --nocapture --test-threads 1 bench::

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --test lab -- -D warnings
	shellcheck $(SCRIPTS)
	packaging/check-dependencies

root:
	@test "$$(id -u)" = 0 || { echo 'The lab needs root.'; exit 1; }

docs/exit-codes.md: src/exit.rs
	{ sed '/^|---/q' $@; cargo run --quiet -- explain --output json | \
		jq -r '.[] | "| \(.code) | \(.alias) | \(.meaning) \(.advice) |"'; } >$@.new && mv $@.new $@
