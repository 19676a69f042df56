//! What `make demo` shows.

use std::time::Instant;

use crate::harness::{Image, Lab};

#[test]
#[ignore = "a demonstration; `baked` makes the same checks"]
fn demo() {
    let lab = Lab::new();
    println!("Booting two blank nodes with fresh keys");
    let master = lab.boot_with_disk(Image::Baked, &lab.master(0));
    let agent = lab.boot(Image::Baked, &lab.agent());

    for node in [&master, &agent] {
        println!("\n{}# nodeboot apply --cse-env", node.name);
        let started = Instant::now();
        print!("{}", node.apply("").exits(0).stderr);
        println!("({:.1?})", started.elapsed());
    }

    master.sees_ready(&master);
    master.sees_ready(&agent);
    master.runs_a_pod_on(&agent);
    for query in ["get nodes -o wide", "get pods -A -o wide", "logs hello"] {
        println!("\n$ kubectl {query}\n{}", master.kubectl(query));
    }
    println!("\nRemoving the nodes");
}
