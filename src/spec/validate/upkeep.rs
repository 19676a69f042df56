//! The timers, and the signing of the kubelets' serving certificates.

use std::time::Duration;

use crate::spec::{KubeletCertificates, Problems, Spec};

const LEAST_INTERVAL: Duration = Duration::from_secs(5);
/// Half of the shortest life that a renewal gives, so that what is renewed is not due again at once.
const LONGEST_WINDOW: Duration = Duration::from_secs(180 * 24 * 3600);

/// Reports each of these settings that cannot work.
pub fn check(spec: &Spec, problems: &mut Problems) {
    let (snapshots, renewal) = (&spec.timers.snapshots, &spec.timers.renewal);
    for (field, interval) in
        [("timers.snapshots.every", snapshots.interval()), ("timers.renewal.every", renewal.interval())]
    {
        if interval < LEAST_INTERVAL {
            problems.error(field, "must be at least 5s");
        }
    }
    if snapshots.count() == 0 {
        problems.error(
            "timers.snapshots.keep",
            "must be at least 1; to turn snapshots off, set timers.snapshots.enabled to false",
        );
    }
    if snapshots.hook.is_some() && spec.is_master() && !spec.takes_snapshots() {
        problems.warn("timers.snapshots.hook", "never runs because this master takes no scheduled snapshots");
    }
    if renewal.window() > LONGEST_WINDOW {
        problems.error("timers.renewal.within", "must be at most 180d");
    }
    check_signing(spec, problems);
}

fn check_signing(spec: &Spec, problems: &mut Problems) {
    const FIELD: &str = "cluster.kubeletCertificates";
    let is_asked_for =
        spec.cluster.kubelet_certificates.is_some_and(|setting| setting != KubeletCertificates::SelfSigned);
    if is_asked_for && spec.kubernetes.is_before(19) {
        problems.warn(FIELD, "has no effect before Kubernetes 1.19; remove it until every node runs 1.19 or later");
    }
    if spec.has_signed_kubelets() && spec.is_master() && spec.pki.ca_key.is_none() {
        problems.error(FIELD, "needs pki.caKey, which the cluster uses to sign the kubelets' CSRs");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::testing::{master, places};

    #[test]
    fn each_setting_that_cannot_work_is_named() {
        for settings in [
            &["timers.snapshots.keep=0"][..],
            &["timers.snapshots.every=1s"],
            &["timers.renewal.within=200d"],
            &["cluster.kubeletCertificates=verified", "pki.caKey=null"],
        ] {
            let mut problems = Problems::default();
            check(&master(settings), &mut problems);
            assert_eq!(places(&problems.errors), [settings[0].split('=').next().unwrap()]);
        }
    }

    #[test]
    fn the_timers_are_on_with_built_in_manifests_and_one_setting_away_elsewhere() {
        let timers = |settings: &[&str]| {
            let spec = master(&[&["etcd.clusterSize=1"], settings].concat());
            (spec.takes_snapshots(), spec.renews_certificates())
        };
        assert_eq!(timers(&[]), (true, true));
        assert_eq!(timers(&["timers.snapshots.enabled=false"]), (false, true));
        assert_eq!(timers(&["manifests=given"]), (false, false));
        assert_eq!(timers(&["manifests=given", "timers.enabled=true"]), (true, true));
        assert_eq!(timers(&["role=agent"]), (false, false));
    }
}
