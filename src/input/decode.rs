//! Input as people save it: gzip, base64, UTF-16, byte-order marks and Windows line ends.

use std::io::Read;
use std::{fmt, io};

use base64::Engine as _;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::error::Error;

/// The size limit for one input, and for all its files together once they are unpacked. Azure allows 64 KiB.
pub const MAX_BYTES: usize = 8 << 20;
const MAX_WRAPPINGS: usize = 4;

/// Why an input's bytes or text cannot be had. The message is written to follow the input's name.
#[derive(Debug)]
pub enum DecodeError {
    Unreadable(io::Error),
    Empty,
    /// It is over [`MAX_BYTES`], by itself or with the input's other files.
    TooLarge,
    TooManyWrappings,
    BrokenGzip(io::Error),
    /// `position` counts from 1, and leaves white space out.
    NotBase64 {
        position: usize,
    },
    TruncatedBase64,
    BrokenUtf16,
    NotUnicode {
        line: usize,
    },
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(error) => write!(f, "cannot be read: {error}"),
            Self::Empty => f.write_str("is empty"),
            Self::TooLarge => write!(f, "is larger than the limit of {} MiB", MAX_BYTES >> 20),
            Self::TooManyWrappings => write!(f, "is wrapped in gzip or base64 more than {MAX_WRAPPINGS} times"),
            Self::BrokenGzip(error) => write!(f, "has corrupt or truncated gzip data ({error})"),
            Self::NotBase64 { position } => write!(f, "has invalid base64: character {position} is not allowed"),
            Self::TruncatedBase64 => f.write_str("has invalid base64, which seems truncated"),
            Self::BrokenUtf16 => f.write_str("is corrupt or truncated UTF-16"),
            Self::NotUnicode { line } => write!(f, "is not UTF-8 or UTF-16 text at line {line}; save it as UTF-8"),
        }
    }
}

impl std::error::Error for DecodeError {}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::input(error.to_string())
    }
}

/// Reads to the end, or returns `None` as soon as there are more than `limit` bytes.
pub(super) fn read_limited(reader: impl Read, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

/// Whether `bytes` start with gzip's magic number.
pub fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x1f, 0x8b])
}

/// Unpacks gzip data to at most `limit` bytes.
pub fn gunzip(bytes: &[u8], limit: usize) -> Result<Vec<u8>, DecodeError> {
    let plain = read_limited(flate2::read::MultiGzDecoder::new(bytes), limit).map_err(DecodeError::BrokenGzip)?;
    plain.ok_or(DecodeError::TooLarge)
}

/// Decodes base64, with or without padding and line breaks.
pub fn base64(text: &[u8]) -> Result<Vec<u8>, DecodeError> {
    const ANY_PADDING: GeneralPurposeConfig =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let packed: Vec<u8> = text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    GeneralPurpose::new(&base64::alphabet::STANDARD, ANY_PADDING).decode(packed).map_err(|error| match error {
        base64::DecodeError::InvalidByte(offset, _) => DecodeError::NotBase64 { position: offset + 1 },
        _ => DecodeError::TruncatedBase64,
    })
}

/// The text inside any layers of gzip and base64, with Unix line ends.
pub fn text(mut bytes: Vec<u8>) -> Result<String, DecodeError> {
    for _ in 0..=MAX_WRAPPINGS {
        if is_gzip(&bytes) {
            bytes = gunzip(&bytes, MAX_BYTES)?;
            continue;
        }
        let text = characters(&bytes)?;
        let trimmed = text.trim();
        if trimmed.is_empty() {
            return Err(DecodeError::Empty);
        }
        if !looks_like_base64(trimmed) {
            return Ok(with_unix_line_ends(&text));
        }
        bytes = base64(trimmed.as_bytes())?;
    }
    Err(DecodeError::TooManyWrappings)
}

/// No real input is mistaken for base64, for each has a space, a colon or a hash somewhere.
fn looks_like_base64(text: &str) -> bool {
    let unpadded = text.trim_end_matches('=');
    unpadded.chars().all(|c| c.is_ascii_alphanumeric() || "+/\r\n".contains(c))
}

fn with_unix_line_ends(text: &str) -> String {
    if text.contains('\n') { text.replace("\r\r\n", "\n").replace("\r\n", "\n") } else { text.replace('\r', "\n") }
}

/// Decodes UTF-8 or UTF-16, and leaves line ends as they are. Anything else is refused, never guessed at.
pub fn characters(bytes: &[u8]) -> Result<String, DecodeError> {
    let encoding = match (Encoding::for_bom(bytes), bytes) {
        (Some((marked, _)), _) => marked,
        // Without a byte-order mark, UTF-16 shows by the zero bytes of its first two characters.
        (None, [1..=255, 0, 1..=255, 0, ..]) => UTF_16LE,
        (None, [0, 1..=255, 0, 1..=255, ..]) => UTF_16BE,
        (None, _) => UTF_8,
    };
    match encoding.decode_without_bom_handling_and_without_replacement(bytes) {
        // DOS editors end a file with Ctrl-Z.
        Some(text) => Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\x1a', '\0']).to_owned()),
        None if encoding == UTF_8 => {
            let valid = &bytes[..Encoding::utf8_valid_up_to(bytes)];
            Err(DecodeError::NotUnicode { line: valid.split(|&byte| byte == b'\n').count() })
        }
        None => Err(DecodeError::BrokenUtf16),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use base64::prelude::BASE64_STANDARD;

    use super::*;

    const TEXT: &str = "a: é\nb: 𝄞\n";

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(order).collect()
    }

    #[test]
    fn utf8_and_utf16_are_read_with_or_without_byte_order_marks() {
        for marks in ["", "\u{feff}", "\u{feff}\u{feff}"] {
            let saved = format!("{marks}{TEXT}");
            for bytes in [utf16(&saved, u16::to_le_bytes), utf16(&saved, u16::to_be_bytes), saved.into_bytes()] {
                assert_eq!(characters(&bytes).unwrap(), TEXT, "{bytes:x?}");
            }
        }
    }

    #[test]
    fn a_legacy_encoding_is_refused_with_its_line() {
        assert!(matches!(characters(b"a: 1\nb: caf\xe9\n"), Err(DecodeError::NotUnicode { line: 2 })));
        assert!(matches!(characters(b"\xef\xbb\xbf\x93a\x94"), Err(DecodeError::NotUnicode { line: 1 })));
    }

    #[test]
    fn utf16_that_is_cut_off_is_refused() {
        let whole = utf16("\u{feff}a: 𝄞", u16::to_le_bytes);
        for lost in [1, 2] {
            assert!(matches!(characters(&whole[..whole.len() - lost]), Err(DecodeError::BrokenUtf16)));
        }
    }

    #[test]
    fn line_ends_become_unix_and_a_dos_ending_is_dropped() {
        for saved in
            ["a: 1\r\nb: 2\r\n", "a: 1\r\r\nb: 2\r\r\n", "a: 1\rb: 2\r", "a: 1\nb: 2\n\x1a", "a: 1\nb: 2\n\0\0"]
        {
            assert_eq!(text(saved.into()).unwrap(), "a: 1\nb: 2\n", "{saved:?}");
        }
        assert_eq!(text("a: '\r'\n".into()).unwrap(), "a: '\r'\n");
    }

    #[test]
    fn gzip_and_base64_are_unwrapped_in_any_order() {
        let packed = BASE64_STANDARD.encode(gzip(TEXT.as_bytes()));
        let folded = format!("{}\r\n{}\r\n", &packed[..10], packed[10..].trim_end_matches('='));
        for bytes in [gzip(packed.as_bytes()), utf16(&packed, u16::to_le_bytes), folded.into_bytes()] {
            assert_eq!(text(bytes).unwrap(), TEXT);
        }
    }

    #[test]
    fn a_lone_assignment_is_not_taken_for_base64() {
        assert_eq!(text("NAME=value".into()).unwrap(), "NAME=value");
    }

    #[test]
    fn a_fifth_wrapping_is_refused() {
        let mut bytes = TEXT.as_bytes().to_vec();
        for _ in 0..4 {
            bytes = gzip(&bytes);
        }
        assert_eq!(text(bytes.clone()).unwrap(), TEXT);
        assert!(matches!(text(gzip(&bytes)), Err(DecodeError::TooManyWrappings)));
    }

    #[test]
    fn gzip_is_refused_past_the_limit_or_when_cut_off() {
        let packed = gzip(&[b'a'; 100]);
        assert_eq!(gunzip(&packed, 100).unwrap().len(), 100);
        assert!(matches!(gunzip(&packed, 99), Err(DecodeError::TooLarge)));
        assert!(matches!(gunzip(&packed[..packed.len() - 4], 100), Err(DecodeError::BrokenGzip(_))));
    }

    #[test]
    fn blank_input_is_empty_however_it_is_wrapped() {
        for bytes in [b" \r\n".to_vec(), "\u{feff}".into(), gzip(b"")] {
            assert!(matches!(text(bytes), Err(DecodeError::Empty)));
        }
    }
}
