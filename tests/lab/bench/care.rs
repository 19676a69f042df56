//! A master in service: the time of `doctor`, and the API's downtime in a change that is undone.

use super::{Table, rounds, seconds, settle};
use crate::harness::{Image, Lab, Node};
use crate::support::cluster::version;

/// Reads an object ten times a second until `/run/stop` exists, and prints the time of each read that succeeds.
const CLIENT: &str = "cd /etc/kubernetes/certs
    until [[ -e /run/stop ]]; do
        curl -skf -m 1 -o /dev/null --cert client.crt --key client.key https://127.0.0.1/api/v1/nodes/lab-master-0 &&
            echo $EPOCHREALTIME
        sleep 0.1
    done; rm /run/stop";

/// The longest time between two answers of the API server while `work` is done.
fn downtime(master: &Node, work: impl FnOnce()) -> f64 {
    let answers = std::thread::scope(|scope| {
        let client = scope.spawn(|| master.sh(CLIENT));
        work();
        master.sh("sleep 1; touch /run/stop");
        client.join().unwrap()
    });
    let times: Vec<f64> = answers.lines().map(|time| time.parse().unwrap()).collect();
    times.windows(2).map(|pair| pair[1] - pair[0]).max_by(f64::total_cmp).unwrap()
}

#[test]
#[ignore = "benchmark"]
fn doctor_and_an_undone_change() {
    let mut table = Table::default();
    for _ in 0..rounds() {
        let lab = Lab::new();
        let master = lab.init(&version("KUBERNETES_VERSION"), &[]).master(Image::Baked, 0);
        master.apply("--wait ready").exits(0);
        master.is_healthy();
        settle();
        for _ in 0..3 {
            table.add("doctor on a healthy master, s", seconds(&master, "nodeboot doctor"));
        }

        let bad_change = || {
            let run = master.apply("--set controlPlane.apiServer.flags.misspelt=1").exits(30);
            if std::env::var_os("TIMINGS").is_some() {
                println!("{}", run.stderr);
            }
            run.reports("the change was undone");
        };
        table.add("The API's downtime in an undone change, s", downtime(&master, bad_change));
    }
}
