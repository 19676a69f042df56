use super::*;
use crate::engine::fixture::Fixture;

const MOUNTS: &str = "/proc/self/mountinfo";

fn data(source: &str, options: Option<&str>) -> ConfiguredMount {
    let entry = Entry {
        source: source.into(),
        path: "/data".into(),
        filesystem: "nfs".into(),
        options: options.unwrap_or(DEFAULT_OPTIONS).into(),
        pass: 0,
    };
    ConfiguredMount { mount: Mount(entry), sets_options: options.is_some() }
}

fn table(options: &str) -> String {
    format!("a:/x /data nfs {options} 0 0\nb /data/sub none bind 0 0\n")
}

fn mountinfo(flags: &str) -> String {
    format!("30 1 0:9 / /data {flags} - nfs4 a:/x rw\n")
}

/// A machine on which `a:/x` is recorded with `options`, and mounted with `flags`.
fn machine(options: &str, flags: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.write(MOUNTS, mountinfo(flags));
    fixture.write(fstab::PATH, table(options));
    fixture
}

/// Has a remount leave the mount with `flags`.
fn remount_gives(fixture: &Fixture, flags: &str) {
    let (path, text) = (fixture.cx.root.join(MOUNTS), mountinfo(flags));
    fixture.programs.answers("mount -o remount", move |_| {
        std::fs::write(&path, &text).unwrap();
        crate::sys::process::Output { code: Some(0), stdout: String::new(), stderr: String::new() }
    });
}

#[tokio::test]
async fn a_line_stays_as_it_is_while_the_config_asks_for_nothing_else() {
    for (recorded, options) in [("noatime", None), ("nodev,comment=cloudconfig", Some("nodev"))] {
        assert_eq!(machine(recorded, "rw,nodev").pending(&data("a:/x", options)).await, None, "{recorded}");
    }
}

#[tokio::test]
async fn new_options_keep_the_lines_place_and_are_taken_back_once_the_old_table_is() {
    let fixture = machine("noexec", "rw,noexec");
    remount_gives(&fixture, "ro");
    fixture.converge(&data("a:/x", Some("ro"))).await.unwrap();
    assert_eq!(fixture.read(fstab::PATH).unwrap(), table("ro"));
    assert_eq!(fixture.pending(&data("a:/x", Some("ro"))).await, None);

    fixture.write(fstab::PATH, table("noexec"));
    remount_gives(&fixture, "rw,noexec");
    fixture.converge(&data("a:/x", None)).await.unwrap();
    assert_eq!(
        fixture.programs.calls(),
        ["mount -o remount,exec --target /data", "mount -o remount,rw --target /data"]
    );
    assert_eq!(fixture.pending(&data("a:/x", None)).await, None);
}

#[tokio::test]
async fn a_change_that_a_busy_mount_cannot_take_fails_and_leaves_the_old_line() {
    for (mount, cause) in [
        (data("a:/x", Some("ro")), "a remount does not change ro, and /data cannot be unmounted"),
        (data("b:/y", None), "b:/y cannot replace a:/x, and /data cannot be unmounted"),
    ] {
        let fixture = machine("nofail", "rw");
        fixture.programs.fails("umount", 32, "target is busy");
        let error = fixture.converge(&mount).await.unwrap_err();
        assert!(error.cause.starts_with(cause) && error.cause.contains("target is busy"), "{error}");
        assert_eq!(fixture.read(fstab::PATH).unwrap(), table("nofail"));
    }
}

#[tokio::test]
async fn another_spelling_of_the_source_unmounts_nothing() {
    let fixture = machine("nofail", "rw");
    fixture.converge(&data("a:/x/", None)).await.unwrap();
    assert_eq!(fixture.programs.calls(), [""; 0]);
    assert_eq!(fixture.pending(&data("a:/x/", None)).await, None);
}

#[tokio::test]
async fn a_table_with_a_password_is_closed_to_other_users() {
    let fixture = machine("pass=x", "rw");
    let path = Path::new(fstab::PATH);
    fixture.cx.root.set_attributes(path, Attributes::mode(0o644)).unwrap();
    fixture.converge(&data("a:/x", Some("pass=x"))).await.unwrap();
    assert_eq!(Attributes::of(&fixture.cx.root.metadata(path).unwrap().unwrap()).mode, 0o600);
}
