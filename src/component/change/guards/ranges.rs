//! The refusal of address ranges that the cluster's Nodes and Services cannot follow.

use std::net::IpAddr;
use std::path::PathBuf;

use async_trait::async_trait;
use ipnet::IpNet;

use super::addresses::Addresses;
use super::installed::{Container, PodChange};
use crate::engine::context::Context;
use crate::error::{Error, Result};
use crate::resource::wait::Probe;
use crate::spec::{Cidrs, Pairs, paths};
use crate::sys::abandonable;
use crate::sys::root::Root;

const PODS: &str = "cluster-cidr";
const SERVICES: &str = "service-cluster-ip-range";
const API_SERVICE: &str = "default/kubernetes";
const DNS_SERVICE: &str = "kube-system/kube-dns";

/// Flags of the two pods whose change works, each with what does not follow it.
const NOTABLE_FLAGS: [(&str, &str); 5] = [
    (
        PODS,
        "existing nodes keep their pod CIDRs, and each node needs the new range in its config for its masquerade rule",
    ),
    (
        SERVICES,
        "existing Services keep their cluster IPs, and from Kubernetes 1.33 the ServiceCIDR `kubernetes` keeps the \
         old range",
    ),
    ("node-cidr-mask-size", "existing nodes keep their current pod CIDRs"),
    ("service-node-port-range", "existing Services keep their node ports, even those outside the new range"),
    ("service-account-issuer", "running pods cannot authenticate until their service account tokens are renewed"),
];

/// A probe that fails if a master's ranges would strand what the cluster has handed out, and warns of other changes.
pub struct RangesFit {
    pub api_server: PodChange,
    pub controller_manager: PodChange,
    /// The address of the DNS Service, if this master applies that Service.
    pub dns_service: Option<IpAddr>,
    /// The database of the master's own member.
    pub database: Option<PathBuf>,
}

/// A pod's flags before and after the run. There are none before if its manifest is missing, as after a reset.
struct Flags {
    old: Option<Pairs>,
    new: Pairs,
}

impl Flags {
    fn of(pod: &PodChange, root: &Root) -> Self {
        let Container { flags, .. } = pod.wanted().unwrap_or_default();
        Self { old: pod.installed(root).map(|container| container.flags), new: flags }
    }

    fn old(&self, flag: &str) -> Option<&str> {
        self.old.as_ref()?.value(flag)
    }

    /// The old range, if it is known, and the new one, unless the two are the same.
    fn changed_range(&self, flag: &str) -> Option<(Option<Cidrs>, Cidrs)> {
        let parse = |text: &str| Cidrs::try_from(text.to_owned()).ok();
        let old = self.old(flag).and_then(parse);
        let new = parse(self.new.value(flag)?)?;
        (old.as_ref() != Some(&new)).then_some((old, new))
    }

    /// Whether the controller manager gives each node a part of the pods' range, and so insists that it lies there.
    fn allocates(&self) -> bool {
        self.new.value("allocate-node-cidrs") == Some("true")
            && self.new.value("cidr-allocator-type").is_none_or(|allocator| allocator == "RangeAllocator")
    }
}

fn covers(outer: &Cidrs, inner: &IpNet) -> bool {
    outer.0.iter().any(|range| range.contains(inner))
}

fn keep(old: Option<&Cidrs>) -> String {
    match old {
        Some(old) => format!("Keep {old}, or widen it."),
        None => "Use the range that the cluster was created with.".into(),
    }
}

fn require_pods_fit(old: Option<&Cidrs>, new: &Cidrs, in_use: Option<&Addresses>) -> Result<()> {
    let stranded = match in_use {
        Some(in_use) => in_use.nodes.iter().find_map(|(node, ranges)| {
            ranges.iter().find(|range| !covers(new, range)).map(|range| format!("{range}, which the node {node} has"))
        }),
        None => old.and_then(|old| old.0.iter().find(|range| !covers(new, range))).map(ToString::to_string),
    };
    let Some(stranded) = stranded else { return Ok(()) };
    let cause = format!(
        "the pod range {new} (network.podCidr) does not contain {stranded}; a node's pod CIDR cannot change, so the \
         controller manager would not start"
    );
    Err(Error::input(cause)
        .remedy(format!("{} To move the range, first delete each Node outside the new range.", keep(old))))
}

fn require_services_fit(old: Option<&Cidrs>, new: &Cidrs, in_use: Option<&Addresses>) -> Result<()> {
    let refuse = |problem: String| Error::input(format!("the Service range {new} (network.serviceCidr) {problem}"));
    let api_address = in_use.and_then(|in_use| in_use.of_service(API_SERVICE)).or(old.and_then(|old| old.nth(1)));
    if let Some(address) = api_address
        && new.nth(1) != Some(address)
    {
        let error =
            refuse(format!("does not begin at {address}, the cluster IP that pods use to reach the API server"));
        return Err(error.remedy(format!("{} Its first address must not change.", keep(old))));
    }
    // A Service outside the old range has a ServiceCIDR of its own.
    let Some(old) = old else { return Ok(()) };
    let is_lost = |address: &&IpAddr| old.contains(**address) && !new.contains(**address);
    let stranded = match in_use {
        Some(in_use) => in_use.services.iter().find_map(|(service, addresses)| {
            addresses.iter().find(is_lost).map(|address| format!("{address}, which the Service {service} has"))
        }),
        None => old.0.iter().find(|range| !covers(new, range)).map(ToString::to_string),
    };
    let Some(stranded) = stranded else { return Ok(()) };
    let remedy = format!("{} To narrow it, first delete each Service outside the new range.", keep(Some(old)));
    Err(refuse(format!("does not contain {stranded}")).remedy(remedy))
}

fn require_dns_fits(wanted: IpAddr, in_use: &Addresses) -> Result<()> {
    let has_it = |(name, addresses): &(&String, &Vec<IpAddr>)| *name != DNS_SERVICE && addresses.contains(&wanted);
    if let Some((service, _)) = in_use.services.iter().find(has_it) {
        let error = Error::input(format!("network.dnsServiceIp is {wanted}, which the Service {service} has"));
        return Err(error.remedy("Choose an address that no Service uses."));
    }
    match in_use.of_service(DNS_SERVICE) {
        Some(address) if address != wanted => {
            let cause = format!(
                "network.dnsServiceIp is {wanted}, but the Service {DNS_SERVICE} has the cluster IP {address}, which \
                 cannot be changed"
            );
            Err(Error::input(cause).remedy(format!(
                "Keep {address}. To move it, run `kubectl -n kube-system delete service kube-dns`, apply the new \
                 address on every node, and restart every pod."
            )))
        }
        _ => Ok(()),
    }
}

fn require_same_prefix(api_server: &Flags) -> Result<()> {
    let Some(old) = &api_server.old else { return Ok(()) };
    let [old, new] =
        [old, &api_server.new].map(|flags| flags.value("etcd-prefix").unwrap_or("/registry").trim_matches('/'));
    if old == new || api_server.new.is_empty() {
        return Ok(());
    }
    let cause = format!(
        "the cluster's objects are under /{old} in etcd, so with --etcd-prefix=/{new} the API server would find none \
         of them"
    );
    Err(Error::input(cause).remedy("Leave the API server's --etcd-prefix unchanged."))
}

impl RangesFit {
    /// The DNS Service's address, unless the installed add-on has it already.
    fn new_dns_address(&self, root: &Root) -> Option<IpAddr> {
        let wanted = self.dns_service?;
        let addon = root.text(format!("{}/coredns.yaml", paths::ADDONS));
        if addon.is_some_and(|text| text.contains(&format!("clusterIP: \"{wanted}\""))) { None } else { Some(wanted) }
    }

    async fn addresses_in_use(&self, root: &Root) -> Result<Option<Addresses>> {
        let Some(database) = self.database.as_ref().map(|database| root.join(database)) else { return Ok(None) };
        abandonable(move || Ok(Addresses::read(&database))).await
    }
}

#[async_trait]
impl Probe for RangesFit {
    async fn look(&self, cx: &Context) -> Result<()> {
        let root = &cx.root;
        let dns = self.new_dns_address(root);
        if dns.is_none() && self.api_server.is_installed(root) && self.controller_manager.is_installed(root) {
            return Ok(());
        }
        let api_server = Flags::of(&self.api_server, root);
        let controller_manager = Flags::of(&self.controller_manager, root);
        require_same_prefix(&api_server)?;

        let services = api_server.changed_range(SERVICES);
        let pods = if controller_manager.allocates() { controller_manager.changed_range(PODS) } else { None };
        if services.is_some() || pods.is_some() || dns.is_some() {
            let in_use = self.addresses_in_use(root).await?;
            if let Some((old, new)) = &pods {
                require_pods_fit(old.as_ref(), new, in_use.as_ref())?;
            }
            if let Some((old, new)) = &services {
                require_services_fit(old.as_ref(), new, in_use.as_ref())?;
            }
            if let (Some(dns), Some(in_use)) = (dns, &in_use) {
                require_dns_fits(dns, in_use)?;
            }
        }
        for flags in [api_server, controller_manager] {
            for (flag, consequence) in NOTABLE_FLAGS {
                if let (Some(old), Some(new)) = (flags.old(flag), flags.new.value(flag))
                    && old != new
                {
                    cx.reporter.warn(format!("--{flag} changes from {old} to {new}; {consequence}"));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::change::guards::addresses::database_with;
    use crate::component::change::guards::installed::testing::{change, manifest_of};
    use crate::engine::fixture::Fixture;

    const INSTALLED: &str =
        "--allocate-node-cidrs=true --cluster-cidr=10.244.0.0/16 --service-cluster-ip-range=10.0.0.0/16";

    #[derive(Debug, PartialEq)]
    enum Verdict {
        Quiet,
        Warned,
        Refused,
    }

    fn cluster() -> Fixture {
        let machine = Fixture::new();
        let nodes = [("first", "10.244.0.0/24"), ("agent", "10.244.2.0/24"), ("new", "")];
        let services =
            [(API_SERVICE, "10.0.0.1"), (DNS_SERVICE, "10.0.0.10"), ("a/web", "10.0.3.7"), ("a/headless", "None")];
        machine.write("/db", database_with(&nodes, &services));
        machine
    }

    /// What comes of laying `flags` over those that are installed, or that were before a reset.
    async fn verdict(machine: Fixture, is_installed: bool, flags: &str, dns: &str) -> Verdict {
        let pod = |name| {
            let installed = is_installed.then(|| manifest_of("image", INSTALLED));
            change(&machine, name, installed, manifest_of("image", &format!("{INSTALLED} {flags}")))
        };
        let probe = RangesFit {
            api_server: pod("kube-apiserver"),
            controller_manager: pod("kube-controller-manager"),
            dns_service: dns.parse().ok(),
            database: Some("/db".into()),
        };
        match probe.look(&machine.cx).await {
            Err(_) => Verdict::Refused,
            Ok(()) if machine.warnings().is_empty() => Verdict::Quiet,
            Ok(()) => Verdict::Warned,
        }
    }

    #[tokio::test]
    async fn a_range_is_refused_if_it_strands_something_or_if_that_cannot_be_told() {
        use Verdict::*;
        for (flags, with_data, without_data) in [
            ("--v=2", Quiet, Quiet),
            ("--cluster-cidr=10.245.0.0/16", Refused, Refused),
            ("--cluster-cidr=10.244.0.0/23", Refused, Refused),
            ("--cluster-cidr=10.244.0.0/20", Warned, Refused),
            ("--cluster-cidr=10.244.0.0/15", Warned, Warned),
            ("--cluster-cidr=10.245.0.0/16 --allocate-node-cidrs=false", Warned, Warned),
            ("--service-cluster-ip-range=10.1.0.0/16", Refused, Refused),
            ("--service-cluster-ip-range=10.0.0.0/24", Refused, Refused),
            ("--service-cluster-ip-range=10.0.0.0/20", Warned, Refused),
            ("--service-cluster-ip-range=10.0.0.0/15", Warned, Warned),
            ("--service-cluster-ip-range=10.0.0.0/16,fd00::/108", Warned, Warned),
            ("--service-cluster-ip-range=8.0.0.0/6", Refused, Refused),
            ("--etcd-prefix=/other", Refused, Refused),
            ("--etcd-prefix=/registry/", Quiet, Quiet),
        ] {
            assert_eq!(verdict(cluster(), true, flags, "").await, with_data, "{flags}");
            assert_eq!(verdict(Fixture::new(), true, flags, "").await, without_data, "{flags} without data");
        }
    }

    #[tokio::test]
    async fn data_that_a_reset_has_kept_binds_the_ranges_and_a_blank_master_is_free() {
        assert_eq!(verdict(cluster(), false, "", "10.0.0.10").await, Verdict::Quiet);
        for flags in ["--cluster-cidr=10.245.0.0/16", "--service-cluster-ip-range=10.1.0.0/16"] {
            assert_eq!(verdict(cluster(), false, flags, "").await, Verdict::Refused, "{flags}");
            assert_eq!(verdict(Fixture::new(), false, flags, "10.1.0.10").await, Verdict::Quiet, "{flags}");
        }
    }

    #[tokio::test]
    async fn the_dns_address_moves_only_once_its_service_is_deleted_and_never_to_anothers() {
        let without_dns = || {
            let machine = Fixture::new();
            machine.write("/db", database_with(&[], &[("a/web", "10.0.3.7")]));
            machine
        };
        assert_eq!(verdict(cluster(), true, "", "10.0.0.53").await, Verdict::Refused);
        assert_eq!(verdict(without_dns(), true, "", "10.0.0.53").await, Verdict::Quiet);
        assert_eq!(verdict(without_dns(), true, "", "10.0.3.7").await, Verdict::Refused);
    }
}
