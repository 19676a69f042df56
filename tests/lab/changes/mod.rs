//! Changes to a node in service: each one works, is refused, or is undone.

mod bad_changes;
mod failed_upgrade;
mod going_back;
mod guards;
mod input;
mod mounts;
mod node_object;
mod node_state;
mod proofs;
mod restore;
mod round_trip;
mod stop;
mod upgrade_order;
