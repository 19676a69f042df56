//! The releases of etcd that the lab has.

use std::process::Command;
use std::{env, fs};

use super::{HOME, Output, part, part_of_2019};

/// The version of the lab's etcd, which depends on where `setup` could get it.
pub fn etcd_version() -> String {
    let version = fs::read_to_string(HOME.join("parts/upstream/etcd-version")).unwrap();
    version.trim().to_owned()
}

/// Debian's etcd 3.4 and 3.5, each as its version and a release tarball.
pub fn later_etcds() -> [(String, Vec<u8>); 2] {
    [etcd_of(&part_of_2019("stock")), etcd_3_5()]
}

/// The second of those, which needs no image of 2019.
pub fn etcd_3_5() -> (String, Vec<u8>) {
    etcd_of(&part("stock"))
}

/// The version and content of the release tarball that `NODEBOOT_LAB_ETCD_3_6` names. The lab's sources have none.
pub fn etcd_3_6() -> (String, Vec<u8>) {
    let path = env::var("NODEBOOT_LAB_ETCD_3_6").expect("NODEBOOT_LAB_ETCD_3_6 must name a release tarball");
    let version = path.rsplit("etcd-v").next().and_then(|name| name.strip_suffix("-linux-amd64.tar.gz"));
    (version.expect("a name like etcd-v3.6.5-linux-amd64.tar.gz").into(), fs::read(&path).unwrap())
}

fn etcd_of(stock: &str) -> (String, Vec<u8>) {
    let directory = tempfile::tempdir().unwrap();
    let script = format!(
        "for deb in {stock}/debs/etcd-*.deb; do dpkg-deb -x $deb .; done
        tar -c usr/bin | gzip -1 >etcd.tgz; dpkg-deb -f $deb Version | cut -d- -f1"
    );
    let version = Output::of(Command::new("sh").args(["-ec", &script]).current_dir(&directory)).exits(0).stdout;
    (version.trim().into(), fs::read(directory.path().join("etcd.tgz")).unwrap())
}
