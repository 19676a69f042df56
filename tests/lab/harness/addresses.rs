//! Scripts that change a node's address.

/// Restores the routes that a node loses with its address: the default one, and those that block the metadata services.
pub const RESTORE_ROUTES: &str = "ip route replace default via 10.240.0.1
    ip route replace unreachable 169.254.0.0/16; ip route replace unreachable 168.63.129.16";

/// A script that replaces a node's address with `address`.
pub fn move_to(address: &str) -> String {
    format!("ip address flush dev eth0; ip address add {address}/8 dev eth0; {RESTORE_ROUTES}")
}
