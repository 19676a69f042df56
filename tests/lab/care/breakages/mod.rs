//! The table of ways to break a node. Each row is a test of its own, and [`row`] says what it shows.

/// Makes a test of each row. Those marked `#[ignore = "slow"]` run only in `make test-breakages`.
///
/// `NAME + on_kubeadm` adds the slow test `NAME::on_kubeadm`, which runs the same row on a cluster of kubeadm's.
macro_rules! rows {
    ($($(#[$attribute:meta])* $name:ident $(+ $twin:ident)?: $row:expr;)*) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            $row.run();
        }

        rows!(@twin $name $($twin)?: $row);
    )*};
    (@twin $name:ident: $row:expr) => {};
    (@twin $name:ident $twin:ident: $row:expr) => {
        mod $name {
            use super::*;

            #[test]
            #[ignore = "slow"]
            fn $twin() {
                $row.of_kubeadm().run();
            }
        }
    };
}

mod drift;
mod firewall;
mod healthy;
mod kubeadm;
mod kubeadm_credentials;
mod kubelet;
mod machine;
mod masters;
mod network;
mod proofs;
mod reports;
mod row;
mod runtime;
mod workload;
