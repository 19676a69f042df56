//! Runs that are killed, starved or misled. Each ends in bounded time, and the next one converges.

mod any_input;
pub mod kills;
mod surroundings;
