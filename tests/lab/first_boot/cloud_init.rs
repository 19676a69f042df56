//! The same cloud-config, given to Debian's cloud-init and to nodeboot, must leave the same machine.

use std::process::Command;
use std::thread;

use super::keys::{disarm, serve_key};
use crate::harness::{Disk, Image, Lab, Node};
use crate::support::cluster::fixture;
use crate::support::http::{Reply, Server};

const CLOUD_INIT: &str = "echo 'datasource_list: [NoCloud]
network: {config: disabled}' >/etc/cloud/cloud.cfg.d/99-lab.cfg
    cloud-init init --local; cloud-init init; cloud-init modules --mode config; cloud-init modules --mode final";

/// Comments, the order of a group's members cloud-init's tag in fstab and its empty key files are left out.
const SURVEY: &str = r#"set +e; cd /
    find home srv/compared -path '*/.ssh*' -empty -delete 2>/dev/null
    find srv/compared home etc/{hostname,timezone,localtime,sudoers.d} etc/apt/{sources.list.d,apt.conf.d} \
        etc/systemd/timesyncd.conf.d usr/local/share/ca-certificates -printf '%p %y %m %u:%g %l\n' 2>/dev/null | sort
    find srv/compared home -type f -exec sha256sum {} + 2>/dev/null | sort
    hostname; sshd -G | grep ^passwordauthentication
    cat etc/{hostname,timezone,passwd,shadow} etc/sudoers.d/90* etc/apt/sources.list.d/* etc/systemd/timesyncd.conf.d/* \
        2>/dev/null | grep -v -e '^#' -e '^$' | sed -e 's/ *$//' -e 's/^alice:$y[^:]*/alice:salted/'
    cat etc/apt/apt.conf.d/94* 2>/dev/null; echo
    for group in $(cut -d: -f1 etc/group | sort); do echo $group $(getent group $group | cut -d: -f4 | tr , '\n' | sort); done
    grep -v '^#' etc/fstab | sed s/,comment=cloudconfig// | tr -s '\t ' ' '
    findmnt -rno TARGET,FSTYPE | grep ^/srv | sort
    for part in dev/data-part*; do blkid -p -o export $part | grep -E '^(LABEL|TYPE|PART_ENTRY_(SCHEME|TYPE))='; done
    for part in dev/data-part*; do echo $part $((($(blockdev --getsz $part) + 1024) / 2048)) MiB; done
    tr -s '\t ' ' ' <etc/hosts | grep -v -e '^#' -e '^$' -e ' image$'
    stat -c '%n %a %s' srv/swapfile 2>/dev/null && blkid -p -o value -s TYPE srv/swapfile
    sed -e 's/--reboot --/-r/' -e 's/--all/-a/' run/calls 2>/dev/null | sort -u
    sha256sum etc/apt/cloud-init.gpg.d/* 2>/dev/null
    openssl verify run/leaf.crt; dpkg-query -W runc; true"#;

fn seeded(lab: &Lab, ip: &str, user_data: &str) -> Node {
    let mut node = lab.boot_blank(Image::CloudInit, "image", ip);
    let disk = Disk::blank();
    node.attach(&disk, "/dev/data");
    node.sh("chmod 644 /etc/hostname");
    // cloud-init partitions no loop device, and waits for udev.
    node.shadow("lsblk", r#"$REAL "$@" | sed 's/TYPE="loop"/TYPE="disk"/'"#);
    let wait = "until blockdev --getsz /dev/data-part{1,2}; do sleep 0.1; done";
    node.shadow("udevadm", &format!("blkid -p /dev/data >/dev/null || exit 0; partx --update /dev/data; {wait}"));
    disarm(&node);
    node.write("/run/leaf.crt", 0o644, &lab.cluster.pki["client"].certificate);
    node.write("/var/lib/cloud/seed/nocloud/meta-data", 0o644, "instance-id: one\n");
    node.write("/var/lib/cloud/seed/nocloud/user-data", 0o600, user_data.replace("/dev/data", &disk.device));
    node
}

fn compare(name: &str, signs: &[&str]) {
    compare_with(&Lab::new(), &fixture(&format!("cloud-config/{name}.yaml")), |_, _| {}, "", signs);
}

/// `prepare` runs on both nodes before their boot, and `survey` adds to what is compared. Returns what each printed.
fn compare_with(
    lab: &Lab,
    user_data: &str,
    prepare: impl Fn(&Node, &Server),
    survey: &str,
    signs: &[&str],
) -> [String; 2] {
    let host = lab.artifact_host();
    host.serve("/note", Reply::ok("from afar"));
    let user_data = format!("{user_data}ca_certs: {{trusted: [{:?}]}}\n", lab.cluster.pki["ca"].certificate);
    let [theirs, ours] = ["10.240.0.20", "10.240.0.21"].map(|ip| seeded(lab, ip, &user_data));
    for node in [&theirs, &ours] {
        prepare(node, &host);
    }

    let (log, our_log) = thread::scope(|scope| {
        let ours = scope.spawn(|| ours.run("nodeboot boot").exits(0));
        let script =
            format!("set +e; rm /etc/cloud/cloud-init.disabled; {CLOUD_INIT}; grep -A8 WARN /var/log/cloud-init.log");
        (theirs.run(&script), ours.join().unwrap())
    });
    // cloud-init changes the power state from a process that outlives it.
    theirs.eventually("! pgrep -x cloud-init");

    let [theirs, ours] = [theirs, ours].map(|node| node.sh(&format!("{SURVEY}\n{survey}")));
    let diff = similar::TextDiff::from_lines(&theirs, &ours);
    assert!(theirs == ours, "- cloud-init, + nodeboot\n{}\n{}", diff.unified_diff().context_radius(0), log.stdout);
    for sign in signs.iter().chain(&["leaf.crt: OK"]) {
        assert!(ours.contains(sign), "no {sign} in\n{ours}");
    }
    [log, our_log].map(|output| output.stdout + &output.stderr)
}

#[test]
fn files_and_commands() {
    compare("files", &["srv/compared/deferred f 644 late:late", "srv/compared/ran f", "Europe/Oslo"]);
}

#[test]
fn users_and_groups() {
    compare("users", &["alice ALL=(ALL) NOPASSWD:ALL", "bob:$6$salt$notahash:", "passwordauthentication no"]);
}

#[test]
fn disks_and_packages() {
    compare("software", &["/srv/large xfs", "LABEL=small /srv/small ext4", "runc\t"]);
}

/// The `ssh_keys` key, with a new pair and its certificate.
fn host_keys() -> String {
    let directory = tempfile::tempdir().unwrap();
    let script = "ssh-keygen -qt ed25519 -N '' -f key && ssh-keygen -qh -s key -I lab key.pub";
    assert!(Command::new("sh").args(["-c", script]).current_dir(&directory).status().unwrap().success());
    let [private, public, certificate] =
        ["key", "key.pub", "key-cert.pub"].map(|name| std::fs::read_to_string(directory.path().join(name)).unwrap());
    format!(
        "ssh_keys: {{ed25519_private: {private:?}, ed25519_public: {public:?}, ed25519_certificate: {certificate:?}}}\n"
    )
}

#[test]
fn hosts_locale_passwords_host_keys_growth_and_the_ending() {
    let prepare = |node: &Node, _: &Server| {
        node.write("/usr/bin/growpart", 0o755, std::fs::read("/usr/bin/growpart").unwrap());
        node.sh(
            "printf ',100M\\n,100M\\n' | sfdisk -q --no-reread --no-tell-kernel /dev/data; partx --update /dev/data",
        );
        node.eventually("blockdev --getsz /dev/data-part2");
        // A link that udev would make, and by which cloud-init finds a partition's disk.
        node.sh("mkdir -p /dev/block; ln -s $(ls /dev/loop* | head -1) /dev/block/$(stat -Lc %Hr:%Lr /dev/data)");
    };
    let survey = r#"grep ^LANG etc/default/locale; locale -a; sshd -G | grep ^hostcertificate
        sha256sum etc/ssh/ssh_host_*; stat -c '%n %a' etc/ssh/ssh_host_*key
        perl -e 'print "alice logs in\n" if crypt("open sesame", $ARGV[0]) eq $ARGV[0]' $(getent shadow alice | cut -d: -f2)"#;
    let signs = [
        "127.0.1.1 compared.lab.test compared",
        "LANG=de_DE",
        "alice logs in",
        "bob:$6$salt$notahash:0:",
        "hostcertificate /etc/ssh/ssh_host_ed25519_key-cert.pub",
        "data-part2 1947 MiB",
        "shutdown -r +5 see you",
    ];

    let user_data = fixture("cloud-config/system.yaml") + &host_keys();
    for printed in compare_with(&Lab::new(), &user_data, prepare, survey, &signs) {
        let message = printed.lines().find_map(|line| line.strip_prefix("all done after ")?.strip_suffix(" seconds"));
        assert!(message.is_some_and(|uptime| uptime.parse::<f64>().is_ok()), "{printed}");
        assert!(!printed.contains("sesame"), "{printed}");
    }
}

#[test]
fn aliases_swap_mirrors_and_a_key_by_its_id() {
    let prepare = |node: &Node, host: &Server| {
        let fingerprint = serve_key(host, node);
        node.sh(&format!("sed -i s/FINGERPRINT/{fingerprint}/ /var/lib/cloud/seed/nocloud/user-data"));
        // The image has no dirmngr, which gpg would ask.
        let import = "curl -fsS http://artifacts.lab.test/pks/lookup | $REAL --import";
        node.shadow("gpg", &format!(r#"if [[ $* == *--recv* ]]; then {import}; else $REAL "$@"; fi"#));
    };
    let signs = [
        "127.0.1.1 compared.lab.test compared",
        "/srv/store ext4",
        "LABEL=spare none swap sw 0 0",
        "srv/swapfile 600 8388608",
        "swapon -a",
        "URIs: http://artifacts.lab.test/security",
        "cloud-init.gpg.d/lab.gpg] http://artifacts.lab.test/apt/. trixie main",
    ];

    compare_with(&Lab::new(), &fixture("cloud-config/swap-and-mirrors.yaml"), prepare, "", &signs);
}
