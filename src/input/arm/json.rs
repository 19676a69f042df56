//! JSON as ARM reads it: with comments, trailing commas, single quotes, line breaks in strings, and names in any case.

use std::ops::Range;

use serde_json::Value as Json;

use crate::error::{Error, Result};

/// The most bytes that ARM takes in a template, and in its parameters.
pub const MAX_BYTES: usize = 4 << 20;

/// Parses a document. The error gives a line, and never quotes the text.
pub fn parse(text: &str) -> Result<Json> {
    if text.len() > MAX_BYTES {
        return Err(Error::input(format!("it is {} bytes, but ARM allows at most {MAX_BYTES}", text.len())));
    }
    serde_json::from_str(&strict(text)).map_err(|error| Error::input(format!("not valid JSON: {error}")))
}

/// Where each string is, and each other character that is neither white space nor in a comment.
pub fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let rest = without_leading_blanks(&text[end..]);
        let start = text.len() - rest.len();
        let length = match rest.chars().next()? {
            quote @ ('"' | '\'') => string_length(rest, quote),
            other => other.len_utf8(),
        };
        end = start + length;
        Some(start..end)
    })
}

fn without_leading_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        if let Some(comment) = text.strip_prefix("//") {
            text = comment.trim_start_matches(|c| c != '\n' && c != '\r');
        } else if let Some((_, rest)) = text.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
            text = rest;
        } else if text.starts_with("/*") {
            return "";
        } else {
            return text;
        }
    }
}

/// The bytes of the string that `text` starts with. One that is never closed takes all the rest.
fn string_length(text: &str, quote: char) -> usize {
    let mut chars = text.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        if c == quote {
            return at + 1;
        }
        if c == '\\' {
            chars.next();
        }
    }
    text.len()
}

/// The same document in standard JSON, with every token on the line that it was on.
fn strict(text: &str) -> String {
    let mut strict = String::new();
    let mut end = 0;
    let mut tokens = tokens(text).peekable();
    while let Some(span) = tokens.next() {
        for byte in text[end..span.start].bytes() {
            strict.push(if byte == b'\n' { '\n' } else { ' ' });
        }
        end = span.end;
        let token = &text[span];
        if token.starts_with(['"', '\'']) {
            push_string(token, &mut strict);
        } else if token == "," && tokens.peek().is_some_and(|next| matches!(&text[next.clone()], "]" | "}")) {
            strict.push(' ');
        } else {
            strict += token;
        }
    }
    strict
}

fn push_string(token: &str, strict: &mut String) {
    let quote = if token.starts_with('"') { '"' } else { '\'' };
    let mut chars = token.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => match chars.next() {
                Some('\'') => strict.push('\''),
                escaped => strict.extend(std::iter::once('\\').chain(escaped)),
            },
            _ if c == quote => strict.push('"'),
            '"' => strict.push_str("\\\""),
            '\0'..='\x1f' => strict.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => strict.push(c),
        }
    }
    strict.extend(token.matches('\n'));
}

/// The field of an object that has this name in any case, with its own spelling.
pub fn entry<'a>(object: &'a Json, name: &str) -> Option<(&'a String, &'a Json)> {
    let fields = object.as_object()?;
    fields.get_key_value(name).or_else(|| fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)))
}

/// The value of that field, or null.
pub fn field<'a>(object: &'a Json, name: &str) -> &'a Json {
    entry(object, name).map_or(&Json::Null, |(_, value)| value)
}

/// The fields of the object in that field. Anything else has none.
pub fn entries<'a>(object: &'a Json, name: &str) -> impl Iterator<Item = (&'a String, &'a Json)> + use<'a> {
    field(object, name).as_object().into_iter().flatten()
}

/// Whether a field holds `copy` loops, each of which makes a field of its own.
pub fn is_loops(key: &str, value: &Json) -> bool {
    key.eq_ignore_ascii_case("copy") && value.is_array()
}

/// What a message calls the type of a value, for it must not quote the value.
pub fn kind(value: &Json) -> &'static str {
    match value {
        Json::Null => "null",
        Json::Bool(_) => "a boolean",
        Json::Number(number) if number.is_i64() => "an integer",
        Json::Number(_) => "a number with a decimal point",
        Json::String(_) => "a string",
        Json::Array(_) => "an array",
        Json::Object(_) => "an object",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_arm_allows_beyond_json_is_read_and_strings_keep_their_text() {
        let text = "{ // it's\n \"a\": \"x//y /* \\\" */\", /* \" */ 'b': 'it\\'s \"é\"', \"c\": [\"1\n\t2\", ], }";
        assert_eq!(parse(text).unwrap(), json!({"a": "x//y /* \" */", "b": "it's \"é\"", "c": ["1\n\t2"]}));
    }

    #[test]
    fn an_error_gives_the_files_own_line() {
        let error = parse("{/*\n*/ \"a\": \"1\n2\",\n\"b\" 1}").unwrap_err().to_string();
        assert!(error.contains("line 4"), "{error}");
        for cut_off in ["{\"a\": \"b", "{\"a\": \"b\\", "{ /* a", "[1 2]", ""] {
            assert!(parse(cut_off).is_err(), "{cut_off}");
        }
    }
}
