//! Tells when the kernel's routes may have changed, without asking again and again.

use std::os::fd::AsRawFd;

use nix::libc::{RTMGRP_IPV4_IFADDR, RTMGRP_IPV4_ROUTE, RTMGRP_IPV6_ROUTE};
use nix::sys::socket::{AddressFamily, NetlinkAddr, SockFlag, SockProtocol, SockType, bind, socket};
use tokio::net::UdpSocket;

use crate::error::{Result, ResultExt};

/// The kernel's announcements of routes, whose content is not read.
///
/// It announces no IPv4 route that goes with its link or address, but does announce the subnet's route when that is
/// back, which is when the others can be set again.
pub struct RouteEvents(UdpSocket);

impl RouteEvents {
    /// Begins to listen. Every pod's start changes IPv6 routes, so those count only if `has_ipv6`.
    pub fn listen(has_ipv6: bool) -> Result<Self> {
        let failure = || "cannot listen for route changes";
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = socket(AddressFamily::Netlink, SockType::Datagram, flags, SockProtocol::NetlinkRoute)
            .with_context(failure)?;
        let groups = RTMGRP_IPV4_ROUTE | RTMGRP_IPV4_IFADDR | if has_ipv6 { RTMGRP_IPV6_ROUTE } else { 0 };
        bind(socket.as_raw_fd(), &NetlinkAddr::new(0, groups.cast_unsigned())).with_context(failure)?;
        // tokio has no type for netlink, and receiving is the same on every datagram socket.
        Ok(Self(UdpSocket::from_std(socket.into()).with_context(failure)?))
    }

    /// Waits for an announcement, or for the error that says that some were lost.
    pub async fn next(&self) {
        let _ = self.0.recv(&mut [0]).await;
    }

    /// Forgets those that have come so far.
    pub fn clear(&self) {
        while !self.0.try_recv(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock) {}
    }
}
