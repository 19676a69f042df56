//! What needs a real kernel, udev and a power switch: `make test-vm`.

mod audit;
mod defaults;
mod first_boot;
pub mod machine;
mod modules;
mod power;
mod rescue;
mod vhd;
mod waagent;
