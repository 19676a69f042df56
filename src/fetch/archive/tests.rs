use std::io::{Seek, Write};

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tar::EntryType::{self, Directory, Regular, Symlink};

use super::*;

fn tarball(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, kind, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(*kind);
        header.set_size(content.len() as u64);
        if path.len() > 100 {
            builder.append_data(&mut header, path, content.as_bytes()).unwrap();
            continue;
        }
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

fn install(bytes: &[u8], selection: &Selection) -> (tempfile::TempDir, Result<()>) {
    let directory = tempfile::tempdir().unwrap();
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).and_then(|()| file.rewind()).unwrap();
    let unpacked = unpack(&Root::new(directory.path()), selection, &mut file);
    let files = match unpacked {
        Ok(files) => files,
        Err(error) => return (directory, Err(error)),
    };
    for file in files {
        file.staged.commit().unwrap();
    }
    (directory, Ok(()))
}

#[test]
fn entries_land_only_in_the_chosen_directory() {
    let long = format!("{}/long", "x".repeat(150));
    let bytes =
        tarball(&[("../../up", Regular, "1"), ("/etc/abs", Regular, "2"), ("ln", Symlink, ""), (&long, Regular, "3")]);
    let (directory, result) = install(&bytes, &Selection { members: Vec::new(), rest: Some("/bin".into()) });
    result.unwrap();
    let root = Root::new(directory.path());
    assert_eq!(root.list("/"), [Path::new("/bin")]);
    assert_eq!(root.list("/bin"), ["/bin/abs", "/bin/long", "/bin/up"].map(Path::new));
}

#[test]
fn a_better_name_wins_wherever_it_stands() {
    let member = |name: &str| Member { names: vec![name.into(), "hyperkube".into()], ..Member::named(name, "/bin") };
    let selection = Selection { members: vec![member("kubelet"), member("kubectl")], rest: None };
    let bytes = tarball(&[("hyperkube", Regular, "all"), ("a/kubelet", Regular, "own")]);
    let (directory, result) = install(&bytes, &selection);
    result.unwrap();
    let root = Root::new(directory.path());
    assert_eq!([root.text("/bin/kubelet").unwrap(), root.text("/bin/kubectl").unwrap()], ["own", "all"]);
}

#[test]
fn a_cut_anywhere_installs_nothing() {
    let bytes = tarball(&[("etcd", Regular, "binary")]);
    let selection = Selection { members: vec![Member::named("etcd", "/bin")], rest: None };
    for length in 0..bytes.len() {
        let (directory, result) = install(&bytes[..length], &selection);
        assert!(result.unwrap_err().is_transient(), "cut at {length}");
        assert!(Root::new(directory.path()).list("/bin").is_empty(), "cut at {length}");
    }
}

/// A layer in which each file holds its own path.
fn layer(entries: &[(&str, EntryType)]) -> Vec<u8> {
    let with_content = entries.iter().map(|&(path, kind)| (path, kind, if kind.is_file() { path } else { "" }));
    tarball(&Vec::from_iter(with_content))
}

/// The digest of the file called `tool` in an image of these layers, the top one first.
fn tool_in(layers: &[Vec<u8>]) -> Result<Digest> {
    let directory = tempfile::tempdir().unwrap();
    let root = Root::new(directory.path());
    let selection = Selection { members: vec![Member::named("tool", "/bin")], rest: None };
    let mut unpacker = Unpacker::new(&root, &selection);
    for layer in layers {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(layer).and_then(|()| file.rewind()).unwrap();
        unpacker.read(&mut file)?;
    }
    Ok(unpacker.finish()?.remove(0).digest)
}

#[test]
fn a_file_that_an_upper_layer_deletes_or_replaces_is_not_taken_from_a_lower_one() {
    let lower = layer(&[("usr/bin/tool", Regular), ("opt/tool", Regular)]);
    for (upper, taken) in [
        (("usr/bin/.wh.tool", Regular), "opt/tool"),
        (("./usr/.wh.bin", Regular), "opt/tool"),
        (("usr/.wh..wh..opq", Regular), "opt/tool"),
        (("usr/bin/tool", Symlink), "opt/tool"),
        (("usr/bin", Regular), "opt/tool"),
        (("usr/bin", Directory), "usr/bin/tool"),
        (("usr/bin/.wh.tools", Regular), "usr/bin/tool"),
    ] {
        let found = tool_in(&[layer(&[upper]), lower.clone()]).unwrap();
        assert_eq!(found, Algorithm::Sha256.of(taken.as_bytes()), "{upper:?}");
    }
    assert!(
        tool_in(&[layer(&[(".wh..wh..opq", Regular)]), lower]).unwrap_err().cause.contains("does not contain tool")
    );
}

#[test]
fn a_whiteout_hides_nothing_of_its_own_layer() {
    let only = layer(&[("bin/.wh..wh..opq", Regular), ("bin/tool", Regular)]);
    assert_eq!(tool_in(&[only]).unwrap(), Algorithm::Sha256.of(b"bin/tool"));
}

#[test]
fn zstd_is_read_across_its_frames_and_refused_if_cut() {
    let mut plain = Vec::new();
    let gzipped = layer(&[("bin/other", Regular), ("bin/tool", Regular)]);
    flate2::read::GzDecoder::new(&gzipped[..]).read_to_end(&mut plain).unwrap();
    let frame = |part: &[u8]| compress_to_vec(part, CompressionLevel::Fastest);
    let metadata = vec![0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 7, 7];
    let stream = [frame(&plain[..700]), metadata.clone(), frame(&plain[700..]), metadata].concat();
    assert_eq!(tool_in(std::slice::from_ref(&stream)).unwrap(), Algorithm::Sha256.of(b"bin/tool"));
    assert!(tool_in(&[stream[..stream.len() - 30].to_vec()]).unwrap_err().is_transient());
}
