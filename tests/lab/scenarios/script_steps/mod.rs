//! Steps of aks-engine's scripts whose effect shows only with programs that the lab's images lack.

mod aci_connector;
mod docker;
mod image;
mod network;
