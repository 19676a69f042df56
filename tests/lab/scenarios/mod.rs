//! Whole-cluster stories that take minutes each: `make test-scenarios`.

mod docker;
mod etcd_versions;
mod interruptions;
mod lifecycle;
mod push;
mod rolling_upgrade;
mod script_steps;
