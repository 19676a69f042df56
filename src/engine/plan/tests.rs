use super::*;
use crate::engine::step::StepName;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::file::File;

fn add<'a>(draft: &'a mut Draft, phase: Phase, name: &'static str) -> Added<'a> {
    draft.add(phase, StepName::task(name, name), File::new(format!("/{name}"), ""))
}

/// The labels of the steps in the order in which they would run one at a time.
fn order(plan: &Plan) -> Vec<&str> {
    let mut frontier = Frontier::new(plan);
    let mut order = Vec::new();
    while let Some(index) = frontier.next_ready() {
        order.push(plan.steps[index].label.as_str());
        frontier.complete(index);
    }
    order
}

#[test]
fn a_cycle_through_a_barrier_is_refused() {
    let mut draft = Draft::default();
    let first = add(&mut draft, Phase::Files, "a").after(Barrier::Begun).point();
    add(&mut draft, Phase::Files, "b").after(first).before(Barrier::Begun);
    add(&mut draft, Phase::Files, "free");
    assert_eq!(draft.finish().err().unwrap().cause, "these steps have a circular dependency: a, b");
}

#[test]
fn two_owners_of_a_path_are_refused() {
    let mut draft = Draft::default();
    add(&mut draft, Phase::Files, "a");
    add(&mut draft, Phase::Pki, "a");
    assert_eq!(draft.finish().err().unwrap().cause, "/a would be written by both the files and the pki phase");
}

#[test]
fn a_step_made_last_before_a_barrier_waits_for_all_that_the_barrier_did() {
    let mut draft = Draft::default();
    add(&mut draft, Phase::Files, "later").after(Barrier::Begun);
    let save = add(&mut draft, Phase::Files, "save").point();
    add(&mut draft, Phase::Files, "check").before(Barrier::Begun);
    draft.make_last_before(save, Barrier::Begun.into());
    assert_eq!(order(&draft.finish().unwrap()), ["check", "save", "later"]);
}

#[test]
fn the_steps_before_a_point_are_found_through_other_phases() {
    let mut draft = Draft::default();
    let far = add(&mut draft, Phase::Pki, "far").point();
    add(&mut draft, Phase::Files, "near").between(far, Barrier::Begun);
    add(&mut draft, Phase::Pki, "after").after(Barrier::Begun);
    assert_eq!(draft.steps_before(Barrier::Begun.into(), Phase::Pki), [far]);
}

#[test]
fn ending_at_a_barrier_leaves_out_only_what_waits_for_it() {
    let mut draft = Draft::default();
    add(&mut draft, Phase::Files, "before").before(Barrier::Begun);
    let next = add(&mut draft, Phase::Files, "next").after(Barrier::Begun).point();
    add(&mut draft, Phase::Files, "last").after(next);
    add(&mut draft, Phase::Files, "beside");
    let mut plan = draft.finish().unwrap();
    plan.end_at(Barrier::Begun.into());
    let left_out: Vec<_> = plan.steps.iter().map(|step| step.is_left_out).collect();
    assert_eq!(left_out, [false, true, true, false]);
}

#[test]
fn a_step_put_first_after_a_barrier_holds_back_the_steps_and_barriers_beside_it() {
    let mut draft = Draft::default();
    draft.order(Barrier::KubeletMayStart, Barrier::KubeletWritten);
    add(&mut draft, Phase::Kubelet, "kubelet").between(Barrier::KubeletWritten, Barrier::KubeletStarted);
    for name in ["scheduler", "server"] {
        add(&mut draft, Phase::ControlPlane, name).between(Barrier::KubeletMayStart, Barrier::KubeletStarted);
    }
    let mut plan = draft.finish().unwrap();
    plan.put_first_after(Barrier::KubeletMayStart, &StepName::task("server", "").id);

    let mut frontier = Frontier::new(&plan);
    assert_eq!(plan.steps[frontier.next_ready().unwrap()].label, "server");
    assert_eq!(frontier.next_ready(), None);
    assert_eq!(order(&plan).len(), 3);
}
