//! The commands that change nothing on the machine, run as a user runs them.

mod nodeboot;
#[path = "../support/mod.rs"]
mod support;

mod arm;
mod arm_check;
mod bad_input;
mod built_in;
mod components;
mod fetch;
mod generated;
mod init;
mod kube_env;
mod limits;
mod properties;
mod render;
mod reports;
mod rules;
mod secrets;
mod update;
mod user_data;
mod verbose;
