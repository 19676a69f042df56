//! `doctor`'s check for another program on one of our ports.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use async_trait::async_trait;

use super::wanted::{self, Owner, Wanted};
use crate::component::check::{Check, CheckContext, Finding, Layer, NotRun, Outcome, ask};
use crate::component::kubelet::effective;
use crate::spec::node::Node;
use crate::sys::root::Root;
use crate::sys::{abandonable, listeners};

/// Check `ports.holders`: Another program listening on a port of the kubelet, etcd, the control plane or kube-proxy,
/// with its process and its unit or pod.
pub struct HeldPorts;

/// A process that holds a socket.
struct Holder {
    pid: u32,
    /// Its name, which the kernel cuts to 15 characters.
    program: String,
    cgroups: String,
}

impl Holder {
    fn of(root: &Root, pid: u32) -> Option<Self> {
        let file = |name| root.text(format!("/proc/{pid}/{name}"));
        Some(Self { pid, program: file("comm")?, cgroups: file("cgroup")? })
    }

    fn cgroup_names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.cgroups.split(['/', '\n'])
    }

    fn is_in_pod(&self) -> bool {
        self.cgroups.contains("kubepods")
    }

    fn unit(&self) -> Option<&str> {
        self.cgroup_names().rfind(|name| name.ends_with(".service"))
    }

    /// Its pod as `namespace/name`, from the link that the kubelet makes to each container's log.
    fn pod(&self, root: &Root) -> Option<String> {
        root.list("/var/log/containers").iter().find_map(|log| {
            let (name, container) = log.file_stem()?.to_str()?.rsplit_once('-')?;
            let mut parts = name.split('_');
            let (pod, namespace) = (parts.next()?, parts.next()?);
            self.cgroups.contains(container).then(|| format!("{namespace}/{pod}"))
        })
    }

    async fn is(&self, cx: &CheckContext, node: &Node, owner: Owner) -> bool {
        let may_be_in_pod = self.is_in_pod()
            || effective::setting(&cx.root, node, "cgroups-per-qos", "cgroupsPerQOS").as_deref() == Some("false");
        match owner {
            Owner::Proxy => may_be_in_pod,
            Owner::Pod(name) => {
                may_be_in_pod && (self.program == "hyperkube" || self.program == name[..name.len().min(15)])
            }
            Owner::Unit(unit) if self.unit() == Some(unit) => true,
            // A kubelet can be told to move to another cgroup.
            Owner::Unit(unit) => {
                ask(cx.system.systemd.show(unit)).await.is_ok_and(|unit| unit.main_pid == Some(self.pid))
            }
        }
    }

    /// Who it is, and how to end it for good.
    fn described(&self, root: &Root) -> (String, String) {
        let Self { pid, program, .. } = self;
        if self.is_in_pod() {
            let pod = self.pod(root).map_or("a pod".into(), |pod| format!("the pod {pod}"));
            return (format!("{program} (pid {pid}, in {pod})"), format!("delete {pod}, or its manifest"));
        }
        match self.unit() {
            Some(unit) => (format!("{program} (pid {pid}, {unit})"), format!("systemctl disable --now {unit}")),
            None if *pid == 1 => ("systemd (pid 1)".into(), "stop the unit that systemctl list-sockets shows".into()),
            None => (format!("{program} (pid {pid})"), format!("kill {pid}")),
        }
    }
}

/// Whether a socket on one address keeps another from listening on the other. Go's wildcard takes both families.
fn overlap(wanted: SocketAddr, held: SocketAddr) -> bool {
    let holds_all = held.ip().is_unspecified() && (held.is_ipv6() || wanted.is_ipv4());
    wanted.port() == held.port() && (wanted.ip().is_unspecified() || holds_all || wanted.ip() == held.ip())
}

fn finding(root: &Root, wanted: &Wanted, holder: &Holder) -> Finding {
    let (who, fix) = holder.described(root);
    let subject = format!("port {}", wanted.address.port());
    let problem = format!("is held by {who}, but {} needs it", wanted.owner.name());
    let seen = if wanted.is_vital { Finding::fault } else { Finding::warning };
    seen(Layer::Machine, subject, problem).fix(format!("{fix}, or move one of the two to another port"))
}

#[async_trait]
impl Check for HeldPorts {
    fn id(&self) -> &'static str {
        "ports.holders"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        let wanted = wanted::all(cx, node);
        let mut sockets =
            listeners::all(&cx.root).ok_or_else(|| NotRun::Unable("/proc/net/tcp cannot be read".into()))?;
        sockets.retain(|socket| wanted.iter().any(|wanted| overlap(wanted.address, socket.address)));
        let (root, inodes) = (cx.root.clone(), sockets.iter().map(|socket| socket.inode).collect());
        let is_likely = |name: &str| name.contains("kube") || name == "etcd";
        let pids = abandonable(move || Ok(listeners::holders(&root, &inodes, is_likely))).await?;

        let (mut findings, mut ports) = (Vec::new(), BTreeSet::new());
        for wanted in &wanted {
            let (mut foreign, mut has_it) = (None, false);
            for socket in sockets.iter().filter(|socket| overlap(wanted.address, socket.address)) {
                // A socket with no process has just been closed.
                let Some(holder) = pids.get(&socket.inode).and_then(|pid| Holder::of(&cx.root, *pid)) else { continue };
                if holder.is(cx, node, wanted.owner).await {
                    has_it |= socket.address.ip() == wanted.address.ip() || socket.address.ip().is_unspecified();
                } else {
                    foreign = Some(holder);
                }
            }
            if let Some(holder) = foreign.filter(|_| !has_it)
                && ports.insert(wanted.address.port())
            {
                findings.push(finding(&cx.root, wanted, &holder));
            }
        }
        Ok(findings)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::component::check::fixture::{TestNode, told};
    use crate::spec::paths;

    const ANY_V6: &str = "00000000000000000000000000000000";

    /// What is found on a node with an API server, where process 7 listens on `address` as the kernel prints it.
    async fn found(settings: Value, address: &str, port: u16, program: &str, cgroup: &str) -> Vec<String> {
        let mut node = TestNode::agent(settings);
        node.cx.planned_paths.insert(paths::manifest("kube-apiserver"));
        node.write("/proc/net/tcp", format!("sl local\n 0: {address}:{port:04X} 0:0 0A 0:0 0:0 0 0 0 99 1"));
        node.write("/proc/7/comm", program);
        node.write("/proc/7/cgroup", format!("0::{cgroup}"));
        node.write("/var/log/containers/web_shop_nginx-c0ffee.log", "");
        node.cx.root.symlink("/proc/7/fd/3".as_ref(), "socket:[99]".as_ref()).unwrap();
        told(&node.findings(HeldPorts).await)
    }

    #[tokio::test]
    async fn a_holder_is_named_with_its_unit_or_pod() {
        assert_eq!(
            found(json!({}), ANY_V6, 10250, "kubelet", "/system.slice/k3s.service").await,
            ["port 10250: is held by kubelet (pid 7, k3s.service), but kubelet.service needs it"]
        );
        assert_eq!(
            found(json!({}), "0100007F", 443, "nginx", "/kubepods/pod1/c0ffee").await,
            ["port 443: is held by nginx (pid 7, in the pod shop/web), but kube-apiserver needs it"]
        );
    }

    #[tokio::test]
    async fn our_own_programs_and_other_addresses_and_ports_are_in_nobodys_way() {
        assert!(found(json!({}), ANY_V6, 10250, "kubelet", "/system.slice/kubelet.service").await.is_empty());
        assert!(found(json!({}), ANY_V6, 443, "kube-apiserver", "/kubepods/pod1").await.is_empty());
        assert!(found(json!({}), ANY_V6, 10256, "cilium-agent", "/kubepods/pod1").await.is_empty());
        assert!(found(json!({}), "0200007F", 10248, "other", "/").await.is_empty());
        let moved = || json!({"kubelet": {"config": {"port": 10300}}});
        assert!(found(moved(), ANY_V6, 10250, "other", "/").await.is_empty());
        assert_eq!(found(moved(), ANY_V6, 10300, "other", "/").await.len(), 1);
    }
}
