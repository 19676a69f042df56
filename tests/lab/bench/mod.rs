//! `make bench`. Each test takes turns between its sides, and prints rows for docs/speed.md.

mod care;
mod first_boot;
mod kubeadm;
mod local;
mod start;

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use crate::harness::Node;

fn rounds() -> usize {
    std::env::var("ROUNDS").map_or(5, |rounds| rounds.parse().unwrap())
}

/// Samples by the name of their row, printed as the median and the range.
#[derive(Default)]
struct Table(BTreeMap<String, Vec<f64>>);

impl Table {
    fn add(&mut self, row: impl Into<String>, sample: f64) {
        self.0.entry(row.into()).or_default().push(sample);
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        for (row, samples) in &mut self.0 {
            samples.sort_by(f64::total_cmp);
            let [least, median, most] = [0, samples.len() / 2, samples.len() - 1].map(|index| samples[index]);
            println!("\n| {row} | {median:.3} ({least:.3} to {most:.3}) |");
        }
    }
}

/// The seconds that a script takes, without the cost of entering the node.
fn seconds(node: &Node, script: &str) -> f64 {
    let times = node.sh(&format!("start=$EPOCHREALTIME; {{ {script}\n}} >&2; echo $start $EPOCHREALTIME"));
    let (start, end) = times.split_once(' ').unwrap();
    end.parse::<f64>().unwrap() - start.parse::<f64>().unwrap()
}

/// A node that has just become Ready still starts pods, on the processors that the next measurement needs.
fn settle() {
    thread::sleep(Duration::from_secs(5));
}

/// With `TIMINGS` set, shows where the last run spent its time.
fn profile(node: &Node) {
    if std::env::var_os("TIMINGS").is_some() {
        println!("{}", node.run("nodeboot status --timings").stdout);
    }
}

struct Start {
    ready: f64,
    exit: f64,
}

/// Does `work` while `master` asks the API server for the node ten times a second, the same way for every side.
fn time_to_ready(master: &Node, node: &Node, work: impl FnOnce()) -> Start {
    let watch = format!(
        r#"cd /etc/kubernetes
        until pair=$(ls {{certs/{{apiserver-kubelet-client,apiserver-client,client}},pki/apiserver-kubelet-client}}.crt 2>/dev/null | head -1 || true)
            [[ $pair && $(curl -sk -m 2 --cert $pair --key ${{pair%crt}}key https://127.0.0.1/api/v1/nodes/{}) == *'"KubeletReady"'* ]]
        do ((SECONDS < 90)); sleep 0.1; done"#,
        node.name
    );
    node.sh("sync; mkdir -p /etc/kubernetes");
    let started = Instant::now();
    thread::scope(|scope| {
        let ready = scope.spawn(|| {
            master.sh(&watch);
            started.elapsed().as_secs_f64()
        });
        work();
        Start { exit: started.elapsed().as_secs_f64(), ready: ready.join().unwrap() }
    })
}
