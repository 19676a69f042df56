//! Encoders for the text formats that no crate writes: systemd's words and environment files, CSV lines, gcfg.

use crate::spec::Pairs;

/// `text` in double quotes, with a backslash before each of `specials`.
fn quoted(text: &str, specials: &[char]) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        if specials.contains(&character) {
            quoted.push('\\');
        }
        quoted.push(character);
    }
    quoted + "\""
}

/// Flags as one value that systemd's `$NAME` splits back into the same words.
pub fn flag_words(flags: &Pairs) -> String {
    let mut words = Vec::new();
    for (name, value) in flags.iter() {
        let word = format!("--{name}={value}");
        let needs_quotes = word.contains(|c: char| c.is_whitespace() || "\"'\\".contains(c));
        words.push(if needs_quotes { quoted(&word, &['"', '\\']) } else { word });
    }
    words.join(" ")
}

/// Whether neither systemd nor a shell would read anything into `text`.
fn is_plain_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+:,@=".contains(c) || !c.is_ascii())
}

/// `text` as it must stand between quotes in a unit's `Exec` line.
fn within_unit_quotes(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '%' | '$' => escaped.extend([character, character]),
            '\\' | '\'' | '"' => escaped.extend(['\\', character]),
            _ if character.is_ascii_control() => escaped += &format!("\\x{:02x}", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// One argument in a unit's `Exec` line.
pub fn unit_argument(text: &str) -> String {
    if is_plain_word(text) { text.into() } else { format!("\"{}\"", within_unit_quotes(text)) }
}

/// One word of the script in a unit's `sh -c '...'`, which systemd reads first and the shell then.
pub fn unit_script_word(text: &str) -> String {
    if is_plain_word(text) { text.into() } else { within_unit_quotes(&quoted(text, &['"', '\\', '$', '`'])) }
}

/// The name of the unit for a mount point.
pub fn mount_unit(path: &str) -> String {
    let mut name = String::new();
    for byte in path.trim_start_matches('/').bytes() {
        if byte == b'/' {
            name.push('-');
        } else if byte.is_ascii_alphanumeric() || b":_".contains(&byte) || (byte == b'.' && !name.is_empty()) {
            name.push(byte.into());
        } else {
            name += &format!("\\x{byte:02x}");
        }
    }
    name + ".mount"
}

/// A file for systemd's `EnvironmentFile=`.
pub fn environment_file<'a>(variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut file = String::new();
    for (name, value) in variables {
        let needs_quotes = value.contains(['"', '\'', '\\', '$', '`', '\n', '\r']) || value != value.trim();
        let value = if needs_quotes { quoted(value, &['"', '\\', '$', '`']) } else { value.into() };
        file += &format!("{name}={value}\n");
    }
    file
}

/// Text as the content of an XML element. A control character, which XML cannot hold, becomes a space.
pub fn xml_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(char::is_control, " ")
}

/// One line of a CSV file, as Go reads it.
pub fn csv_line(fields: &[&str]) -> String {
    let mut encoded = Vec::new();
    for field in fields {
        if field.contains([',', '"', '\n', '\r']) || field.starts_with(' ') {
            encoded.push(format!("\"{}\"", field.replace('"', "\"\"")));
        } else {
            encoded.push((*field).to_owned());
        }
    }
    encoded.join(",") + "\n"
}

/// One section of an INI file, as Go's gcfg reads it. A value that kube-env has quoted itself stays as it is.
pub fn ini_section<'a>(name: &str, settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut section = format!("[{name}]\n");
    for (key, value) in settings {
        let is_quoted = value.len() > 1 && value.starts_with('"') && value.ends_with('"') && !value.contains('\n');
        let needs_quotes = !is_quoted && value.contains(['"', '\\', ';', '#', '\n']);
        let value = if needs_quotes { quoted(value, &['"', '\\']).replace('\n', "\\n") } else { value.into() };
        section += &format!("{key} = {value}\n");
    }
    section
}

/// Makes each `(key, line)` the only line of `text` that starts with that key.
/// A new line goes to the top, ahead of any section that would change its meaning.
pub fn with_lines(text: &str, settings: &[(&str, impl AsRef<str>)]) -> String {
    let mut lines: Vec<&str> = text.lines().collect();
    for (key, wanted) in settings.iter().rev() {
        let is_it = |line: &&str| line.strip_prefix(key).is_some_and(|rest| rest.starts_with([' ', '\t', '=']));
        let first = lines.iter().position(is_it).unwrap_or(0);
        lines.retain(|line| !is_it(line));
        lines.insert(first, wanted.as_ref());
    }
    if lines.iter().copied().eq(text.lines()) { text.into() } else { lines.join("\n") + "\n" }
}

/// `text` with those of `lines` that it lacks at its end.
pub fn with_added_lines(text: &str, lines: &[String]) -> String {
    let missing = lines.iter().map(String::as_str).filter(|line| !text.lines().any(|other| other == *line));
    text.lines().chain(missing).map(|line| format!("{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_in_a_unit_is_quoted_only_if_it_has_to_be() {
        assert_eq!([unit_argument("/a-b/c.d"), unit_script_word("/a-b/c.d")], ["/a-b/c.d"; 2]);
        assert_eq!(unit_argument("/my 5%'\n"), r#""/my 5%%\'\x0a""#);
        assert_eq!(unit_script_word("/my $x"), r#"\"/my \\$$x\""#);
        assert_eq!(mount_unit("/.a/my-b c"), r"\x2ea-my\x2db\x20c.mount");
    }

    #[test]
    fn settings_replace_their_own_lines_and_do_not_pile_up() {
        let settings = [("A", "A=1"), ("B", "B 2")];
        let once = with_lines("AB=0\nB 0\n# A=9\nB\t1", &settings);
        assert_eq!(once, "A=1\nAB=0\nB 2\n# A=9\n");
        assert_eq!(with_lines(&once, &settings), once);
    }

    #[test]
    fn only_a_value_that_needs_quotes_gets_them() {
        let flags = Pairs([("a", "x<1%"), ("b", "p q$\"")].map(|(k, v)| (k.to_owned(), v.to_owned())).into());
        assert_eq!(flag_words(&flags), r#"--a=x<1% "--b=p q$\"""#);
        let file = environment_file([("PLAIN", "--a=1 --b"), ("ODD", flag_words(&flags).as_str())]);
        assert_eq!(file, format!("PLAIN=--a=1 --b\nODD={}\n", r#""--a=x<1% \"--b=p q\$\\\"\"""#));
    }
}
