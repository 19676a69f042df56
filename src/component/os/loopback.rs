//! `doctor`'s check of the loopback interface, over which the node's programs reach each other.

use std::net::{IpAddr, Ipv4Addr};

use async_trait::async_trait;
use nix::net::if_::InterfaceFlags;

use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, Treatment};
use crate::engine::context::Context;
use crate::error::Result;
use crate::facts;
use crate::sys::process::Command;

const INTERFACE: &str = "lo";

/// Check `os.loopback`: A loopback interface that is down or lacks its address.
///
/// Every local service then seems to hang.
pub struct Loopback;

#[async_trait]
impl Check for Loopback {
    fn id(&self) -> &'static str {
        "os.loopback"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let flags = cx.root.text(format!("/sys/class/net/{INTERFACE}/flags"));
        let flags = flags.and_then(|flags| i32::from_str_radix(flags.trim_start_matches("0x"), 16).ok());
        let flags = flags.ok_or_else(|| NotRun::Unable("/sys does not show the interface".into()))?;
        Ok(Vec::from_iter(fault(InterfaceFlags::from_bits_truncate(flags), &facts::addresses())))
    }
}

fn fault(flags: InterfaceFlags, addresses: &[(String, IpAddr)]) -> Option<Finding> {
    // With none at all, the kernel has not told them.
    let has_address = addresses.is_empty() || addresses.iter().any(|(_, address)| *address == Ipv4Addr::LOCALHOST);
    let problem = if !flags.contains(InterfaceFlags::IFF_UP) {
        "is down"
    } else if !has_address {
        "does not have the address 127.0.0.1"
    } else {
        return None;
    };
    Some(Finding::fault(Layer::Machine, "loopback interface", problem).cure(Cure::treat(BringUp)))
}

#[derive(Debug)]
struct BringUp;

#[async_trait]
impl Treatment for BringUp {
    fn summary(&self) -> String {
        "bring it up, with the address 127.0.0.1".into()
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        cx.system.run(&Command::new("ip").args(["link", "set", INTERFACE, "up"])).await?;
        cx.system.run(&Command::new("ip").args(["address", "replace", "127.0.0.1/8", "dev", INTERFACE])).await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::{TestNode, told};

    #[tokio::test]
    async fn the_kernels_flags_tell_whether_it_is_up() {
        let machine = TestNode::unknown();
        assert!(matches!(machine.not_run(Loopback).await, NotRun::Unable(_)));
        machine.write("/sys/class/net/lo/flags", "0x8\n");
        assert_eq!(told(&machine.findings(Loopback).await), ["loopback interface: is down"]);
        machine.write("/sys/class/net/lo/flags", "0x9\n");
        assert!(machine.findings(Loopback).await.is_empty());
    }

    #[test]
    fn one_that_is_up_needs_its_address() {
        let with = |address: &str| fault(InterfaceFlags::IFF_UP, &[(INTERFACE.into(), address.parse().unwrap())]);
        assert_eq!(with("::1").unwrap().problem, "does not have the address 127.0.0.1");
        assert!(with("127.0.0.1").is_none());
    }
}
