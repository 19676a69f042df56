//! The real kubeadm's verdicts on configs.

use crate::harness::{Image, Lab, set_up};
use crate::support::kubeadm;

/// A version from before v1beta4, which some of the cases name.
const OLDER: &str = "1.30.3";

#[test]
fn kubeadm_gives_the_verdicts_that_the_unit_tests_of_validate_rest_on() {
    let lab = Lab::new();
    let node = lab.boot_blank(Image::Stock, "judge", "10.240.0.20");
    set_up(&["kubernetes", OLDER]);
    for case in kubeadm::cases() {
        node.write("/run/case.yaml", 0o600, &case.text);
        let part = if case.text.contains(OLDER) { format!("upstream-{OLDER}") } else { "upstream".into() };
        let run = node.run(&format!("/srv/lab/{part}/bin/kubeadm config validate --config /run/case.yaml"));
        assert!(matches!(run.code, Some(0..=3)), "{run}");
        assert_eq!(run.code != Some(0), case.kubeadm_refuses, "{run}\n{}", case.text);
    }
}
