//! A VHD made as the manual says.

use crate::harness::azure::ovf;
use crate::harness::{Lab, binary, optional_part};
use crate::support::cluster::version;

const MAKE_VHD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/make-vhd");
const IDENTITY: &str =
    "hostname; cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub; sha1sum </etc/kubernetes/certs/kubeletserver.key";

#[test]
#[ignore = "slow"]
fn two_vms_from_it_start_their_kubelets_offline_and_differ() {
    let lab = Lab::new();
    let (platform, host, registry, workshop) = (lab.platform(), lab.artifact_host(), lab.registry(), lab.vm());
    workshop.save("nodeboot", binary());
    workshop.save("bake.yaml", crate::bake::settings(&host));
    workshop.save("hosts", "10.240.0.1 artifacts.lab.test\n10.240.0.2 registry.lab.test\n");
    let vhd = workshop.beside(&format!(
        "chmod +x nodeboot; cp -a {}/root tree; echo 'BOOT_FLAGS={}' >tree/etc/default/nodeboot
        unshare --mount sh -ec 'mount --bind hosts /etc/hosts
            ./nodeboot bake --root tree --seal --config bake.yaml --kubernetes-version {}' >&2
        {MAKE_VHD} tree node.vhd 4; rm -r tree; realpath node.vhd",
        optional_part("tree"),
        platform.flags(),
        version("KUBERNETES_VERSION")
    ));
    assert_eq!(
        workshop.beside("echo $(($(stat -c %s node.vhd) % (1 << 20))) $(tail -c 512 node.vhd | head -c 8)"),
        "512 conectix"
    );
    drop((host, registry));

    let identities = [0, 1].map(|index| {
        let (mut vm, mut input) = (lab.vm(), lab.cluster.agent(index));
        input.set("NO_OUTBOUND", "true").write(
            "/opt/azure/containers/provision.sh",
            0o744,
            crate::support::input::Encoding::Gzip,
            &crate::support::cluster::fixture("stand_in/provision.sh"),
        );
        // The second disc is as an Azure Stack may make it.
        vm.make_disc(&ovf(&input.hostname, Some(&vm.public_key()), input.custom_data()), index == 0);
        vm.beside(&format!("qemu-img create -q -f qcow2 -F raw -b {vhd} os"));
        vm.start("-drive file=os,if=virtio -drive file=disc.iso,media=cdrom,if=ide");
        vm.sh(&format!("mkdir -p /var/log/azure; ({}) || ! cat /var/log/azure/*.log", input.generated_command_line()));
        assert_eq!(vm.sh("curl -fsS http://127.0.0.1:10248/healthz"), "ok");
        vm.sh(IDENTITY)
    });

    assert!(identities[0].lines().zip(identities[1].lines()).all(|(one, other)| one != other), "{identities:?}");
    assert_eq!(platform.reports().len(), 2);
}
