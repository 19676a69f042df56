//! Gathers every table that filters the node's packets. A packet must pass them all.

use std::collections::BTreeSet;

use serde_json::Value;

use super::packet::Packet;
use super::table::{Obstacle, Table};
use super::{iptables, nftables};
use crate::component::check::{CheckContext, ask};
use crate::error::{Error, Result, ResultExt};
use crate::sys::process::Command;

/// The node's firewall.
pub struct Firewall(Vec<Table>);

impl Firewall {
    /// Reads the tables that one of `packets` may meet.
    pub async fn read(cx: &CheckContext, packets: impl Iterator<Item = &Packet>) -> Result<Self> {
        let families: BTreeSet<_> = packets.map(Packet::is_ipv6).collect();
        ask(async {
            let mut tables = Vec::new();
            for is_ipv6 in families {
                tables.extend(iptables_tables(cx, is_ipv6).await?);
            }
            tables.extend(nftables_tables(cx).await?);
            Ok(Self(tables))
        })
        .await
    }

    /// What is certain to drop `packet`.
    pub fn obstacle(&self, packet: &Packet) -> Option<Obstacle<'_>> {
        self.0.iter().find_map(|table| table.obstacle(packet))
    }
}

/// iptables keeps its rules in one of two places, and the kernel heeds both.
async fn iptables_tables(cx: &CheckContext, is_ipv6: bool) -> Result<Vec<Table>> {
    let (program, names) = if is_ipv6 { ("ip6tables", "ip6_tables_names") } else { ("iptables", "ip_tables_names") };
    let version = cx.system.run(&Command::new(program).arg("--version")).await?;
    let (legacy, nft) = if version.contains("nf_tables") {
        (format!("{program}-legacy"), program.to_owned())
    } else {
        (program.to_owned(), format!("{program}-nft"))
    };
    // To list a legacy table that is not there would make it.
    let legacy_tables = cx.root.text(format!("/proc/net/{names}")).unwrap_or_default();
    let mut tables = Vec::new();
    for (name, option) in [("raw", " -t raw"), ("mangle", " -t mangle"), ("filter", "")] {
        for (tool, is_there) in [(&legacy, legacy_tables.contains(name)), (&nft, true)] {
            if !is_there || cx.system.find(tool).is_none() {
                continue;
            }
            let is_ours = tool == program && name == "filter";
            match list(cx, tool, name).await {
                Ok(listing) => tables.push(Table { is_ours, ..iptables::parse(&format!("{tool}{option}"), &listing) }),
                // With `nft`, a table that iptables cannot make sense of is read below.
                Err(error) if is_ours && cx.system.find("nft").is_none() => return Err(error),
                Err(_) => {}
            }
        }
    }
    Ok(tables)
}

async fn list(cx: &CheckContext, program: &str, table: &str) -> Result<String> {
    let listing = cx.system.run(&Command::new(program).args(["-w", "-t", table, "-S"])).await?;
    // Only the end of a very long output is kept, and the policies come first.
    if !listing.lines().any(|line| line.starts_with("-P ")) {
        return Err(Error::new(format!("the {table} table of {program} cannot be listed completely")));
    }
    Ok(listing)
}

/// A machine without `nft` is taken to have no tables but iptables'.
async fn nftables_tables(cx: &CheckContext) -> Result<Vec<Table>> {
    if cx.system.find("nft").is_none() {
        return Ok(Vec::new());
    }
    let nft = async |words: &[&str]| cx.system.run(&Command::new("nft").args(words)).await;
    let json = |text: String| serde_json::from_str::<Value>(&text).with_context(|| "cannot read the output of nft");
    let chains = json(nft(&["--json", "list", "chains"]).await?)?;
    let mut names = BTreeSet::new();
    for chain in nftables::objects(&chains, "chain").filter(|chain| nftables::hook(chain).is_some()) {
        names.insert((nftables::text(&chain["family"]), nftables::text(&chain["table"])));
    }
    let mut tables = Vec::new();
    // kube-proxy's is as large as the cluster, and drops only what is sent to Services.
    for (family, name) in names.into_iter().filter(|(_, name)| *name != "kube-proxy") {
        let listing = json(nft(&["--json", "list", "table", family, name]).await?)?;
        tables.push(nftables::parse(&listing, &nft(&["--handle", "list", "table", family, name]).await?));
    }
    Ok(tables)
}

#[cfg(test)]
impl crate::component::check::fixture::TestNode {
    /// Gives the machine an iptables whose filter table has these lines.
    pub(super) fn filters(&self, listing: &str) {
        self.fakes.programs.install("iptables");
        self.fakes.programs.prints("iptables --version", "iptables v1.8.11 (nf_tables)");
        self.fakes.programs.prints("iptables -w -t filter -S", listing);
    }
}
