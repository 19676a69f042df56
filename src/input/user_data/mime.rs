//! A MIME message of parts.

use mailparse::{MailHeaderMap, ParsedMail};

use crate::error::{Error, Result};
use crate::input::decode;

/// The most parts that user data may have, at all levels together.
pub const MAX_PARTS: usize = 200;
/// The headers that say how a cloud-config is merged with those before it.
pub const MERGE_HEADERS: [&str; 2] = ["Merge-Type", "X-Merge-Type"];

/// One part of a message or an archive.
pub struct Part {
    pub mime_type: String,
    pub text: String,
    /// The value of one of the [`MERGE_HEADERS`].
    pub merge_type: Option<String>,
}

/// Whether `text` is a MIME message, and not a script or cloud-config that holds one.
pub fn is_message(text: &str) -> bool {
    let head = text[..text.floor_char_boundary(4096)].to_lowercase();
    head.contains("mime-version:") && !head.trim_start().starts_with('#')
}

/// The parts of a message, each of which may be unreadable by itself.
pub fn parts(text: &str) -> Result<Vec<Result<Part>>> {
    // The parser recurses into each nested part.
    if text.to_lowercase().matches("content-type:").count() > MAX_PARTS {
        return Err(Error::input(format!("has more than {MAX_PARTS} MIME parts")));
    }
    let message =
        mailparse::parse_mail(text.trim_start().as_bytes()).map_err(|_| Error::input("is not a valid MIME message"))?;
    if let Some(boundary) = message.ctype.params.get("boundary")
        && !text.contains(&format!("--{boundary}--"))
    {
        return Err(Error::input("is truncated: its closing MIME boundary is missing"));
    }
    Ok(message.parts().filter(|part| !part.ctype.mimetype.starts_with("multipart/")).map(read_part).collect())
}

fn read_part(part: &ParsedMail<'_>) -> Result<Part> {
    let bytes = part.get_body_raw().map_err(|_| Error::input("its Content-Transfer-Encoding cannot be decoded"))?;
    Ok(Part {
        mime_type: part.ctype.mimetype.clone(),
        text: if bytes.trim_ascii().is_empty() { String::new() } else { decode::text(bytes)? },
        merge_type: MERGE_HEADERS.iter().find_map(|name| part.headers.get_first_value(name)),
    })
}
