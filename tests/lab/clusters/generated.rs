//! Boots what aks-engine really generated, when those cases lie in `../shared` beside the checkout.

use std::thread;

use crate::harness::Lab;
use crate::harness::case::{Case, KUBELET_FLAGS};

#[test]
#[ignore = "needs ../shared"]
fn azure_stack_cluster_boots() {
    let case = Case::make();
    let lab = Lab::new();
    let (master, agent) = (case.master(&lab), case.agent(&lab));

    thread::scope(|scope| {
        scope.spawn(|| agent.apply(KUBELET_FLAGS).exits(0));
        master.apply(KUBELET_FLAGS).exits(0);
    });

    master.sees_ready(&master);
    master.sees_ready(&agent);
    let warnings = master.status()["warnings"].to_string();
    assert!(
        warnings.contains("management.local.azurestack.example.test"),
        "no word of the unreachable ARM endpoint in {warnings}"
    );
}
