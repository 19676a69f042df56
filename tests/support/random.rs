//! Seeded text of the kind that breaks quoting.

use fastrand::Rng;

#[rustfmt::skip]
const PIECES: [&str; 40] = [
    "a", "Z", "0", "1e3", "0x1", "no", "null", "~", "-", " ", "\t", "\"", "'", "\\", "\\n", "$", "${a}", "`", "%", "%n", "&", "|",
    ";", "#", " #", ":", ": ", "=", ",", "*", "!", "@", "{", "}", "[", "]", "<a>", "/", "é", "\u{1F511}",
];

pub fn awkward(random: &mut Rng) -> String {
    (0..random.usize(1..8)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
}

/// `count` of them, by the names `V0`, `V1` and so on.
pub fn awkward_values(random: &mut Rng, count: usize) -> serde_json::Map<String, serde_json::Value> {
    (0..count).map(|index| (format!("V{index}"), awkward(random).into())).collect()
}
