//! As much of OpenPGP's format (RFC 9580) as tells the keys of a keyring apart.

use sha1::{Digest, Sha1};
use sha2::Sha256;

const PUBLIC_KEY_TAG: u8 = 6;

/// A primary key with all that follows it: its names, subkeys and signatures.
pub struct PublicKey {
    /// It is empty for a key of an obsolete version.
    pub fingerprint: Vec<u8>,
    pub bytes: Vec<u8>,
}

struct Packet<'a> {
    tag: u8,
    body: &'a [u8],
    /// With its header.
    whole: &'a [u8],
}

fn first_packet(bytes: &[u8]) -> Option<Packet<'_>> {
    let number = |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum << 8 | usize::from(*digit));
    let (tag, header, length) = match *bytes {
        [first @ 0xc0..=0xff, length @ ..192, ..] => (first & 0x3f, 2, usize::from(length)),
        [first @ 0xc0..=0xff, high @ 192..224, low, ..] => (first & 0x3f, 3, number(&[high - 192, low]) + 192),
        [first @ 0xc0..=0xff, 255, ..] => (first & 0x3f, 6, number(bytes.get(2..6)?)),
        // The old format, in which the last two bits give the size of the length.
        [first @ 0x80..0xc0, ..] if first & 3 != 3 => {
            let header = 1 + (1 << (first & 3));
            (first >> 2 & 0x0f, header, number(bytes.get(1..header)?))
        }
        _ => return None,
    };
    let whole = bytes.get(..header + length)?;
    Some(Packet { tag, body: &whole[header..], whole })
}

fn fingerprint(body: &[u8]) -> Vec<u8> {
    let length = (body.len() as u32).to_be_bytes();
    match body.first() {
        Some(4) => Sha1::digest([&[0x99], &length[2..], body].concat()).to_vec(),
        Some(6) => Sha256::digest([&[0x9b], &length[..], body].concat()).to_vec(),
        _ => Vec::new(),
    }
}

/// The keys of a binary keyring. `None` if it is broken.
pub fn keys(mut keyring: &[u8]) -> Option<Vec<PublicKey>> {
    let mut keys = Vec::new();
    while !keyring.is_empty() {
        let packet = first_packet(keyring)?;
        if packet.tag == PUBLIC_KEY_TAG {
            keys.push(PublicKey { fingerprint: fingerprint(packet.body), bytes: Vec::new() });
        }
        keys.last_mut()?.bytes.extend(packet.whole);
        keyring = &keyring[packet.whole.len()..];
    }
    Some(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_length_gives_the_same_key_and_a_cut_keyring_gives_none() {
        let body = [4; 200];
        let headers: [&[u8]; 4] = [&[0x98, 200], &[0x99, 0, 200], &[0xc6, 192, 8], &[0xc6, 255, 0, 0, 0, 200]];
        let name = [0xb4, 1, b'a'];
        let keyring = headers.map(|header| [header, &body, &name].concat()).concat();
        let found = keys(&keyring).unwrap();
        assert_eq!(found.len(), 4);
        assert!(found.iter().all(|key| key.fingerprint == found[0].fingerprint && key.bytes.ends_with(&name)));
        assert!(keys(&keyring[..keyring.len() - 1]).is_none());
        assert!(keys(&name).is_none());
    }
}
