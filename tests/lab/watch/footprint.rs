//! The memory and the processor time that the release build takes.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::scripted::{self, LIST, node, page};
use super::{logged, start_by_hand};
use crate::harness::{Image, Lab, Node, eventually};
use crate::support::cluster::version;
use crate::support::http::Reply;

const MAX_RESIDENT_KIB: u64 = 10 << 10;
const PROCESS: &str = "/proc/$(systemctl show -P MainPID nodeboot-watch)";

/// A field of the process's status, in KiB.
fn memory(node: &Node, field: &str) -> u64 {
    node.sh(&format!("awk '/^{field}:/ {{print $2}}' {PROCESS}/status")).parse().unwrap()
}

/// The processor time of the service and of all that it has run.
///
/// It is the cgroup's figure. `/proc` has it in four parts, each cut to 10 ms, which together can be 40 ms off.
fn processor_time(node: &Node) -> Duration {
    let cgroup = "$(findmnt -n -f -t cgroup2 -o TARGET)$(systemctl show -P ControlGroup nodeboot-watch)";
    Duration::from_micros(node.sh(&format!("awk '/^usage_usec/ {{print $2}}' {cgroup}/cpu.stat")).parse().unwrap())
}

#[test]
#[ignore = "needs the release build"]
fn the_release_build_watches_a_master_in_10_mib_and_a_thousandth_of_a_core() {
    const REST: Duration = Duration::from_secs(120);
    let lab = Lab::new();
    let master = lab.init(&version("KUBERNETES_VERSION"), &[]).master(Image::Baked, 0);
    master.apply("--wait ready").exits(0);
    // Until it has made its connections.
    thread::sleep(Duration::from_secs(30));

    let before = processor_time(&master);
    thread::sleep(REST);
    let used = processor_time(&master) - before;

    let (resident, heap) = (memory(&master, "VmRSS"), memory(&master, "RssAnon"));
    println!("at rest: {resident} KiB resident, {heap} KiB of it anonymous; {used:?} of processor time in {REST:?}");
    assert_eq!(logged(&master, "restarting"), [""; 0]);
    assert!(resident < MAX_RESIDENT_KIB && used < REST / 1000);
}

/// A Node of about 15 KiB, as one that holds the kubelet's limit of 50 images is.
fn full_node(index: usize) -> Value {
    let (high, low) = (index / 250, index % 250 + 1);
    let address = format!("10.241.{high}.{low}");
    let mut node = node(&format!("node-{index:05}"), &[&format!("172.{}.{low}.0/24", 16 + high)], &[&address]);
    let image = |number: usize| {
        let name = format!("registry.example.test/some-team/some-application-{number}");
        json!({"names": [format!("{name}@sha256:{number:064}"), format!("{name}:v1.{index}")], "sizeBytes": 123_456_789})
    };
    node["status"]["images"] = (0..50).map(image).collect();
    let fields = Value::from_iter((0..200).map(|number| (format!("f:some-field-{number}"), json!({}))));
    node["metadata"]["managedFields"] = json!([{"manager": "kubelet", "fieldsV1": fields}]);
    node
}

/// The processor time that it takes to route to `count` nodes, and the most memory that it has meanwhile.
fn route_to(count: usize) -> (Duration, u64) {
    let lab = Lab::new();
    let (agent, server) = scripted::agent(&lab, "172.0.0.0/10");
    server.serve(LIST, Reply::status(503));
    // As `apply` does with its copy. Pages that have yet to be written cannot be given back.
    agent.sh("sync /usr/local/bin/nodeboot");
    start_by_hand(&agent, "");
    eventually(|| logged(&agent, "503").pop().ok_or_else(|| "it has not asked yet".into()));
    // From here on, the peak is that of the list.
    agent.sh(&format!("echo 5 >{PROCESS}/clear_refs"));
    let before = processor_time(&agent);

    let pages = (0..count).step_by(500).map(|first| {
        let nodes: Vec<_> = (first..count.min(first + 500)).map(full_node).collect();
        page(&nodes, if first + 500 < count { "more" } else { "" })
    });
    server.script(LIST, pages.collect::<Vec<_>>());
    eventually(|| logged(&agent, &format!("routes: {count} set")).pop().ok_or_else(|| "it has not set them".into()));

    assert_eq!(agent.sh("ip route show proto 110 | wc -l"), count.to_string());
    let (used, peak, heap) = (processor_time(&agent) - before, memory(&agent, "VmHWM"), memory(&agent, "RssAnon"));
    println!("{count} nodes: {used:?} of processor time; at most {peak} KiB resident, and then {heap} KiB anonymous");
    (used, peak)
}

#[test]
#[ignore = "needs the release build"]
fn the_release_build_routes_to_5000_nodes_in_linear_time_and_10_mib() {
    let (fifth, _) = route_to(1000);
    let (whole, peak) = route_to(5000);
    // Quadratic time would be 25 times as long.
    assert!(whole < fifth * 10 && peak < MAX_RESIDENT_KIB);
}
