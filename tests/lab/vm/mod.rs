//! What needs a real kernel, udev and a power switch: `make test-vm`.

mod audit;
mod defaults;
pub mod first_boot;
mod modules;
mod power;
mod rescue;
mod vhd;
mod waagent;
