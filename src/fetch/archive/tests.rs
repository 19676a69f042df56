use std::io::{Seek, Write};

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tar::EntryType::{self, Directory, Regular, Symlink};

use super::*;

/// An archive in which each file holds its own path.
fn tar(entries: &[(&str, EntryType)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, kind) in entries {
        let content = if kind.is_file() { path.as_bytes() } else { b"" };
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(*kind);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, path, content).unwrap();
    }
    archive.into_inner().unwrap()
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
    let lower = tar(&[("usr/bin/tool", Regular), ("opt/tool", Regular)]);
    for (upper, taken) in [
        (("usr/bin/.wh.tool", Regular), "opt/tool"),
        (("./usr/.wh.bin", Regular), "opt/tool"),
        (("usr/.wh..wh..opq", Regular), "opt/tool"),
        (("usr/bin/tool", Symlink), "opt/tool"),
        (("usr/bin", Regular), "opt/tool"),
        (("usr/bin", Directory), "usr/bin/tool"),
        (("usr/bin/.wh.tools", Regular), "usr/bin/tool"),
    ] {
        let found = tool_in(&[tar(&[upper]), lower.clone()]).unwrap();
        assert_eq!(found, Algorithm::Sha256.of(taken.as_bytes()), "{upper:?}");
    }
    assert!(tool_in(&[tar(&[(".wh..wh..opq", Regular)]), lower]).unwrap_err().cause.contains("lacks tool"));
}

#[test]
fn a_whiteout_hides_nothing_of_its_own_layer() {
    let layer = tar(&[("bin/.wh..wh..opq", Regular), ("bin/tool", Regular)]);
    assert_eq!(tool_in(&[layer]).unwrap(), Algorithm::Sha256.of(b"bin/tool"));
}

#[test]
fn zstd_is_read_across_its_frames_and_refused_if_cut() {
    let plain = tar(&[("bin/other", Regular), ("bin/tool", Regular)]);
    let frame = |part: &[u8]| compress_to_vec(part, CompressionLevel::Fastest);
    let metadata = vec![0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 7, 7];
    let stream = [frame(&plain[..700]), metadata.clone(), frame(&plain[700..]), metadata].concat();
    assert_eq!(tool_in(std::slice::from_ref(&stream)).unwrap(), Algorithm::Sha256.of(b"bin/tool"));
    assert!(tool_in(&[stream[..stream.len() - 30].to_vec()]).unwrap_err().is_transient());
}
