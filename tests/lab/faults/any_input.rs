//! What must hold for any config, tried on seeded ones.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{Image, Lab};
use crate::support::random::{awkward, awkward_values};

const FLAGS: &str = "--config /root/settings.json --skip artifacts,runtime,ready,finish";

fn settings(random: &mut Rng) -> Value {
    let file = |index| {
        let (mode, owner) = (random.choice(["0600", "0644", "0755"]), random.choice(["root", "labadmin:adm"]));
        let content = awkward(random) + if random.bool() { "\n" } else { "" };
        json!({"path": format!("/srv/any/{index}"), "content": content, "mode": mode, "owner": owner, "append": random.bool()})
    };
    let files: Vec<_> = (0..12).map(file).collect();
    json!({
        "apiVersion": "nodeboot/v1",
        "files": files,
        "kubelet": {"environment": awkward_values(random, 40), "flags": awkward_values(random, 40)},
        "hooks": [{"name": "note", "after": "files", "run": format!("echo {} >>/run/hooked", random.u32(..))}],
        "network": {"mtu": random.choice([1350, 1500])},
        "proxy": {"http": random.bool().then_some("http://me:p%40ss@proxy.lab.test")},
        "system": {"sysctls": {"net.core.somaxconn": random.u16(128..)}},
    })
}

#[test]
fn a_second_run_changes_nothing_and_systemd_reads_each_value_as_it_was_given() {
    let lab = Lab::new();
    let node = lab.boot(Image::Baked, &lab.agent());
    node.write("/usr/local/bin/kubelet", 0o755, "#!/bin/sh\nexec sleep infinity\n");

    for seed in 0..4 {
        let settings = settings(&mut Rng::with_seed(seed));
        node.write("/root/settings.json", 0o600, settings.to_string());
        node.apply(FLAGS).exits(0);
        node.is_settled(FLAGS);

        let run = "systemd-run -qP -p EnvironmentFile=/etc/default/kubelet";
        let seen = node.run(&format!("{run} env; {run} printf '%s\\n' '$KUBELET_CONFIG'")).exits(0).stdout;
        for (field, start) in [("environment", ""), ("flags", "--")] {
            for (name, value) in settings["kubelet"][field].as_object().unwrap() {
                let line = format!("{start}{name}={}", value.as_str().unwrap());
                assert!(seen.lines().any(|seen| seen == line), "seed {seed}: no {line:?} in\n{seen}");
            }
        }
    }
}
