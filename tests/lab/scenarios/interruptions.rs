//! Commands that are cut short on one of three masters.

use crate::harness::{Lab, UP_TO_ETCD, apply_at_once, assert_one_cluster};

#[test]
#[ignore = "slow"]
fn scenario_a_killed_replacement_is_finished_and_a_signal_ends_a_renewal() {
    let lab = Lab::with_masters(3);
    let masters = lab.boot_masters(|_| {});
    apply_at_once(&masters, UP_TO_ETCD);
    masters[0].etcdctl("put word kept");
    let node = &masters[2];

    // Once the member is stopped, before it is started to join, and after that.
    for moment in [
        r#"[[ $* == "stop etcd.service" ]] && $REAL "$@""#,
        r#"[[ $* == "start etcd.service" ]]"#,
        r#"[[ $* == "start etcd.service" ]] && $REAL "$@""#,
    ] {
        node.kill_at_systemctl(moment);
        assert!(!node.succeeds("nodeboot etcd replace-member --yes"));
        node.run("nodeboot doctor").exits(1).prints("replace-member` has not finished");
        node.apply(UP_TO_ETCD).exits(0);
        assert_eq!(node.etcdctl("get word --print-value-only"), "kept");
        assert_eq!(node.sh("jq .work /var/lib/nodeboot/etcd-outage.json"), "null");
        assert_one_cluster(&masters);
    }

    for other in &masters[1..] {
        other.sh("systemctl stop etcd");
    }
    let renewal = masters[0].run(
        "nodeboot certs renew 2>/run/renewal & run=$!
        until grep -q 'waiting: etcd' /run/renewal; do kill -0 $run; sleep 0.1; done
        kill $run; wait $run || code=$?; cat /run/renewal >&2; exit ${code-0}",
    );
    let renewal = renewal.exits(143).reports("stopped by a signal");
    assert!(!renewal.stderr.contains("no quorum yet"), "{renewal}");
}
