//! How nodeboot comes to run on a new machine: beside cloud-init, in its place, or from aks-engine's command.

mod azure;
mod cloud_init;
mod cluster_api;
mod formats;
mod keys;
mod provisioning;
mod rewritten;
mod stand_in;
mod startup;
