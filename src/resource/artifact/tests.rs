use std::os::unix::fs::PermissionsExt;

use super::manifest::Manifest;
use super::receipt::Receipt;
use super::*;
use crate::engine::fixture::Fixture;
use crate::engine::options::{Direction, RunOptions};
use crate::engine::resource::Resource;
use crate::error::Result;
use crate::facts::PROVISIONED_MARKER;
use crate::fetch::archive::{Member, Selection};
use crate::fetch::cache;
use crate::fetch::digest::{Algorithm, Digest};
use crate::fetch::http::HttpConfig;
use crate::resource::command::SkipIf;
use crate::resource::held::Hold;
use crate::spec::{Artifacts, Source};

const KUBELET: &str = "/bin/kubelet";

/// A source on loopback that is never asked, for every test finds its files in the image or the cache.
fn source(file: &str) -> Source {
    Source { urls: vec![format!("http://127.0.0.1:1/{file}").parse().unwrap()], ..Source::default() }
}

/// Puts a tarball with this kubelet into the cache, and returns a source that names it by its digest.
fn cached(fixture: &Fixture, content: &str) -> Source {
    let mut archive = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    archive.append_data(&mut header, "node/kubelet", content.as_bytes()).unwrap();
    let bytes = archive.into_inner().unwrap();
    let digest = Algorithm::Sha256.of(&bytes);
    cache::prepare(&fixture.cx.root).unwrap();
    std::fs::write(cache::path(&fixture.cx.root, &digest), bytes).unwrap();
    Source { digest: Some(digest), ..source("node.tar") }
}

fn kubernetes(version: &str, source: &Source) -> Artifact {
    Artifact {
        name: "kubernetes".into(),
        source: source.clone(),
        shape: Shape::Archive(Selection { members: vec![Member::named("kubelet", "/bin")], rest: None }),
        baked: Baked::Version(version.into()),
        already: SkipIf::Never,
    }
}

/// An artifact that any files at all will do for, as far as their version goes.
fn lenient(source: &Source) -> Artifact {
    Artifact { already: SkipIf::when(|_| true), ..kubernetes("1.30.0", source) }
}

fn steps(artifact: Artifact) -> (impl Resource, impl Resource) {
    artifact.into_steps(&downloads())
}

async fn install(fixture: &Fixture, artifact: Artifact) -> Result<()> {
    let (fetch, install) = steps(artifact);
    fixture.converge(&fetch).await?;
    fixture.converge(&install).await?;
    Ok(())
}

async fn is_installed(fixture: &Fixture, artifact: Artifact) -> bool {
    artifact.is_installed(&fixture.cx).await.unwrap()
}

/// A machine that has installed 1.30.0, and the source of that.
async fn installed() -> (Fixture, Source) {
    let fixture = Fixture::new();
    let source = cached(&fixture, "build 1");
    install(&fixture, kubernetes("1.30.0", &source)).await.unwrap();
    (fixture, source)
}

fn receipt(file: &str, digest: Option<Digest>) -> Receipt {
    Receipt { sources: receipt::addresses(&source(file)), digest, version: None, files: Vec::new() }
}

#[tokio::test]
async fn nothing_is_replaced_until_the_install_step() {
    let (fixture, _) = installed().await;
    let (fetch, install) = steps(kubernetes("1.31.0", &cached(&fixture, "build 2")));
    fixture.converge(&fetch).await.unwrap();
    assert_eq!(fixture.read(KUBELET).unwrap(), "build 1");
    fixture.converge(&install).await.unwrap();
    assert_eq!(fixture.read(KUBELET).unwrap(), "build 2");
}

#[tokio::test]
async fn files_without_a_receipt_will_do_unless_the_input_names_exact_bytes() {
    let fixture = Fixture::new();
    assert!(is_installed(&fixture, lenient(&source("a"))).await);
    assert!(!is_installed(&fixture, lenient(&Source { custom: true, ..source("a") })).await);
    assert!(!is_installed(&fixture, lenient(&cached(&fixture, "build 1"))).await);
}

#[tokio::test]
async fn a_new_address_replaces_the_files_only_if_the_input_named_it() {
    let (fixture, _) = installed().await;
    assert!(!is_installed(&fixture, lenient(&source("elsewhere"))).await);
    assert!(is_installed(&fixture, lenient(&Source { is_default: true, ..source("elsewhere") })).await);
}

#[tokio::test]
async fn the_old_download_is_not_passed_off_as_a_new_version() {
    let (fixture, source) = installed().await;
    let error = install(&fixture, kubernetes("1.31.0", &source)).await.unwrap_err();
    assert!(
        error.cause.ends_with("is identical to the installed version 1.30.0, but the input asks for 1.31.0"),
        "{error}"
    );
    install(&fixture, kubernetes("1.31.0", &Source { custom: true, ..source })).await.unwrap();
}

#[tokio::test]
async fn damage_that_keeps_the_size_and_time_is_found_only_by_a_thorough_run() {
    let (mut fixture, source) = installed().await;
    let path = fixture.cx.root.join(KUBELET);
    let modified = path.metadata().unwrap().modified().unwrap();
    std::fs::write(&path, "build X").unwrap();
    std::fs::File::open(&path).unwrap().set_modified(modified).unwrap();
    assert!(is_installed(&fixture, kubernetes("1.30.0", &source)).await);
    fixture.next_run(RunOptions { is_thorough: true, ..RunOptions::default() });
    assert!(!is_installed(&fixture, kubernetes("1.30.0", &source)).await);
}

#[tokio::test]
async fn a_touched_file_is_still_installed_but_one_that_cannot_be_run_is_not() {
    let (fixture, source) = installed().await;
    let file = std::fs::File::open(fixture.cx.root.join(KUBELET)).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(is_installed(&fixture, kubernetes("1.30.0", &source)).await);
    file.set_permissions(PermissionsExt::from_mode(0o644)).unwrap();
    assert!(!is_installed(&fixture, kubernetes("1.30.0", &source)).await);
}

#[tokio::test]
async fn an_add_on_may_put_its_own_build_into_a_shared_directory() {
    let (fixture, source) = installed().await;
    std::fs::write(fixture.cx.root.join(KUBELET), "an add-on's build").unwrap();
    let shared = Shape::Archive(Selection { members: Vec::new(), rest: Some("/bin".into()) });
    assert!(is_installed(&fixture, Artifact { shape: shared, ..kubernetes("1.30.0", &source) }).await);
    assert!(!is_installed(&fixture, kubernetes("1.30.0", &source)).await);
}

#[tokio::test]
async fn an_images_copy_saves_the_download_unless_the_build_is_custom() {
    let fixture = Fixture::new();
    let hosts = |source: &Source| steps(kubernetes("1.30.0", source)).0.hosts(&fixture.cx.root).len();
    assert_eq!(hosts(&source("a")), 1);
    fixture.write("/bin/kubelet-1.30.0", "baked");
    assert_eq!(hosts(&source("a")), 0);
    assert_eq!(hosts(&Source { custom: true, ..source("a") }), 1);
    install(&fixture, kubernetes("1.30.0", &source("a"))).await.unwrap();
    assert_eq!(fixture.read(KUBELET).unwrap(), "baked");
}

#[tokio::test]
async fn a_baked_file_that_has_changed_gives_way_to_the_download() {
    let fixture = Fixture::new();
    let source = cached(&fixture, "build 1");
    install(&fixture, kubernetes("1.30.0", &source).for_image()).await.unwrap();
    let mut manifest = Manifest::default();
    manifest.take_receipts(&fixture.cx.root);
    manifest.save(&fixture.cx.root).unwrap();
    assert_eq!(fixture.read(KUBELET), None);

    fixture.write("/bin/kubelet-1.30.0", "damaged");
    install(&fixture, kubernetes("1.30.0", &source)).await.unwrap();
    assert_eq!(fixture.read(KUBELET).unwrap(), "build 1");
    assert!(fixture.warnings()[0].contains("has changed since it was installed"));
}

#[test]
fn a_receipt_goes_by_the_digest_if_one_is_given_and_else_by_the_address() {
    let [one, other] = [b"1", b"2"].map(|content| Some(Algorithm::Sha256.of(content)));
    let receipt = receipt("a", one.clone());
    assert!(receipt.is_for(&Source { digest: one, ..source("b") }));
    assert!(!receipt.is_for(&Source { digest: other, ..source("a") }));
    assert!(receipt.is_for(&source("a")));
    assert!(!receipt.is_for(&source("b")));
}

#[test]
fn a_renewed_token_in_an_address_is_the_same_source_and_is_never_stored() {
    let receipt = receipt("a?sig=old", None);
    assert!(receipt.is_for(&source("a?sig=new")));
    assert!(!serde_json::to_string(&receipt).unwrap().contains("sig="));
}

#[test]
fn files_that_an_image_brought_are_never_a_custom_build() {
    assert!(!receipt("a", None).is_for(&Source { custom: true, ..source("a") }));
}

fn downloads() -> std::sync::Arc<Downloads> {
    Downloads::anonymous(Artifacts::default(), HttpConfig::default())
}

fn in_service() -> Fixture {
    let fixture = Fixture::new();
    fixture.write(PROVISIONED_MARKER, "");
    fixture.write("/etc/kubernetes/certs/client.key", "");
    fixture
}

fn go_back(fixture: &mut Fixture) {
    fixture.next_run(RunOptions { direction: Direction::Rollback, ..RunOptions::default() });
}

fn tidy(fixture: &Fixture) {
    for path in unneeded_in_cache(&fixture.cx.root) {
        fixture.cx.root.remove(&path).unwrap();
    }
}

fn is_kept(fixture: &Fixture, artifact: Artifact) -> bool {
    replaced::Replaced::find(&artifact, &fixture.cx).is_some()
}

#[tokio::test]
async fn going_back_needs_neither_the_download_nor_a_digest_in_the_input() {
    let mut fixture = in_service();
    let first = cached(&fixture, "build 1");
    install(&fixture, kubernetes("1.30.0", &first)).await.unwrap();
    install(&fixture, kubernetes("1.31.0", &cached(&fixture, "build 2"))).await.unwrap();
    std::fs::remove_file(cache::path(&fixture.cx.root, first.digest.as_ref().unwrap())).unwrap();

    let custom = Source { digest: None, custom: true, ..first };
    assert!(!is_kept(&fixture, kubernetes("1.30.0", &custom)), "the address may have a newer build by now");
    go_back(&mut fixture);
    install(&fixture, kubernetes("1.30.0", &custom)).await.unwrap();
    assert_eq!(fixture.read(KUBELET).unwrap(), "build 1");
    assert!(is_installed(&fixture, kubernetes("1.30.0", &custom)).await);
}

#[tokio::test]
async fn files_that_came_with_the_image_are_kept_under_the_version_that_they_tell() {
    let mut fixture = in_service();
    fixture.write(KUBELET, "the image's");
    fixture.programs.prints("/bin/kubelet --version", "Kubernetes v1.30.0");
    install(&fixture, kubernetes("1.31.0", &cached(&fixture, "build 2"))).await.unwrap();
    tidy(&fixture);

    go_back(&mut fixture);
    assert!(!is_kept(&fixture, kubernetes("1.29.0", &source("a"))));
    assert!(!is_kept(&fixture, kubernetes("1.30.0", &Source { custom: true, ..source("a") })));
    install(&fixture, kubernetes("1.30.0", &source("a"))).await.unwrap();
    assert_eq!(fixture.read(KUBELET).unwrap(), "the image's");
}

#[tokio::test]
async fn a_kept_file_that_has_changed_gives_way_to_the_download() {
    let fixture = in_service();
    let first = cached(&fixture, "build 1");
    install(&fixture, kubernetes("1.30.0", &first)).await.unwrap();
    install(&fixture, kubernetes("1.31.0", &cached(&fixture, "build 2"))).await.unwrap();
    let kept = replaced::Replaced::all(&fixture.cx.root, "kubernetes").remove(0);
    fixture.write(kept.directory.join("0"), "damaged");
    install(&fixture, kubernetes("1.30.0", &first)).await.unwrap();
    assert_eq!(fixture.read(KUBELET).unwrap(), "build 1");
    assert!(fixture.warnings()[0].contains("has changed"));
}

#[tokio::test]
async fn the_cache_keeps_the_installed_version_and_the_one_before() {
    let fixture = in_service();
    let root = &fixture.cx.root;
    let versions = ["1.30.0", "1.31.0", "1.32.0"].map(|version| (version, cached(&fixture, version)));
    for (version, source) in &versions {
        install(&fixture, kubernetes(version, source)).await.unwrap();
    }
    // Two installs may fall into one tick of the file system's clock.
    let oldest = replaced::Replaced::find(&kubernetes("1.30.0", &versions[0].1), &fixture.cx).unwrap();
    let receipt = root.open(&oldest.directory.join("receipt.json")).unwrap().unwrap();
    receipt.set_modified(std::time::UNIX_EPOCH).unwrap();
    let [partial, pause] =
        ["partial", "pause.tar"].map(|end| cache::path(root, &Algorithm::Sha256.of(b"")).with_extension(end));
    for path in [&partial, &pause] {
        std::fs::write(path, "").unwrap();
    }

    tidy(&fixture);

    let is_cached = |(_, source): &(_, Source)| cache::path(root, source.digest.as_ref().unwrap()).exists();
    assert_eq!(versions.each_ref().map(is_cached), [false, true, true]);
    assert_eq!(versions.map(|(version, source)| is_kept(&fixture, kubernetes(version, &source))), [false, true, false]);
    assert!(pause.exists() && !partial.exists());
}

#[tokio::test]
async fn a_held_file_stays_old_until_its_own_step_and_a_run_that_ends_before_is_not_taken_for_done() {
    let (fixture, _) = installed().await;
    let next = cached(&fixture, "build 2");
    let (fetch, install) = kubernetes("1.31.0", &next).into_steps(&downloads());
    let hold = Hold::default();
    let late = install.progress().hold_back(KUBELET.into(), &hold);
    hold.engage();
    fixture.converge(&fetch).await.unwrap();
    fixture.converge(&install).await.unwrap();
    assert_eq!(fixture.read(KUBELET).unwrap(), "build 1");
    fixture.cx.root.open(KUBELET.as_ref()).unwrap().unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(!is_installed(&fixture, kubernetes("1.31.0", &next)).await);
    fixture.converge(&late).await.unwrap();
    assert_eq!(fixture.read(KUBELET).unwrap(), "build 2");
}

#[tokio::test]
async fn a_file_that_another_step_owns_is_left_out_of_a_whole_archive() {
    let fixture = Fixture::new();
    fixture.write(KUBELET, "the input's");
    let shape = Shape::Archive(Selection { members: Vec::new(), rest: Some("/bin".into()) });
    let artifact = Artifact { shape, ..kubernetes("1.30.0", &cached(&fixture, "build 1")) };
    assert!(artifact.may_install(KUBELET.as_ref()) && !artifact.may_install("/bin/below/kubelet".as_ref()));
    let (fetch, install) = artifact.into_steps(&downloads());
    fixture.converge(&fetch.leaving_out(vec![KUBELET.into()])).await.unwrap();
    fixture.converge(&install).await.unwrap();
    assert_eq!(fixture.read(KUBELET).unwrap(), "the input's");
}
