//! A script's commands and output, as far as they may be shown on a console and in files that anyone can read.

use std::collections::BTreeSet;

use crate::secret::{REDACTED, Redactor};

/// A name that ends in one of these is taken to be that of a secret.
const SECRET_NAMES: [&str; 6] = ["secret", "password", "passwd", "pass", "token", "key"];
/// How many are learnt from one text. One with more is a list of data, and would take long.
const MAX_SECRETS: usize = 100;
const MAX_COMMAND: usize = 160;
const MAX_CAUSE: usize = 600;

/// The first line of a command with only its programs, subcommands, flags and paths. Any other word may be a secret.
pub fn outline(statement: &str) -> String {
    let is_made_of = |word: &str, extra: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c));
    let mut shown: Vec<&str> = Vec::new();
    let mut program = "";
    let mut place = 0;
    let mut is_value = false;
    let mut is_quoted = false;
    for typed in statement.lines().next().unwrap_or_default().split_whitespace() {
        let word = typed.trim_matches(['\'', '"', ';']);
        let is_operator = !is_quoted && !word.is_empty() && word.chars().all(|c| "&|<>!{}[]()2".contains(c));
        let is_harmless = if is_quoted || is_value {
            false
        } else if place == 0 {
            is_made_of(word, "/._-")
        } else if word.starts_with('-') {
            is_made_of(word, "-") && (word.starts_with("--") || word.len() <= 3)
        } else {
            let is_text = ["echo", "printf"].contains(&program);
            let is_subcommand = place <= 2 && !is_text && word.chars().all(|c| c.is_ascii_lowercase() || c == '-');
            let is_path = word.trim_start_matches('>').starts_with('/') && is_made_of(word, ">/._-");
            is_subcommand || is_path || word.parse::<u8>().is_ok()
        };
        if is_operator || is_harmless {
            shown.push(word);
        } else if shown.last() != Some(&"...") {
            shown.push("...");
        }
        if place == 0 {
            program = word;
        }
        is_value = word.starts_with('-') && (word == "-p" || is_secret_name(word));
        is_quoted ^= typed.matches(['\'', '"']).count() % 2 == 1;
        place = if !is_quoted && (["&&", "||", "|"].contains(&word) || typed.ends_with(';')) { 0 } else { place + 1 };
    }
    clipped(&without_tokens(&shown.join(" ")), MAX_COMMAND)
}

/// A line of a script's output, without what is known to be a secret or looks like one.
pub fn cause(line: &str, secrets: &Redactor) -> String {
    let scrubbed = without_tokens(&secrets.scrub(line));
    clipped(scrubbed.replace(char::is_control, " ").trim(), MAX_CAUSE)
}

/// Teaches `secrets` the private keys in a script or file, and the values of its flags and fields that name a secret.
pub fn learn_secrets(secrets: &mut Redactor, text: &str) {
    if text.contains("PRIVATE KEY-----") {
        secrets.learn(text);
    }
    let mut values = BTreeSet::new();
    for line in text.lines() {
        let words = line.split(|c: char| c.is_whitespace() || "=:,;'\"".contains(c)).filter(|word| !word.is_empty());
        for (name, value) in words.clone().zip(words.skip(1)) {
            if is_secret_name(name) && !value.starts_with(['/', '-', '$']) {
                values.insert(value);
            }
        }
    }
    for value in values.into_iter().take(MAX_SECRETS) {
        secrets.learn(value);
    }
}

fn is_secret_name(name: &str) -> bool {
    SECRET_NAMES.iter().any(|ending| name.to_lowercase().ends_with(ending))
}

/// Blanks bootstrap tokens and kubeadm's certificate keys, which a script may make as it runs.
fn without_tokens(text: &str) -> String {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '.';
    let mut result = text.to_owned();
    for word in text.split(|c| !is_in_word(c)).map(|word| word.trim_matches('.')) {
        let is_token = word.split_once('.').is_some_and(|(id, secret)| (id.len(), secret.len()) == (6, 16));
        let is_key = word.len() == 64 && word.chars().all(|c| c.is_ascii_hexdigit());
        if is_token || (is_key && !text.contains(&format!("sha256:{word}"))) {
            result = result.replace(word, REDACTED);
        }
    }
    result
}

fn clipped(text: &str, limit: usize) -> String {
    if text.len() <= limit { text.into() } else { format!("{} ...", &text[..text.floor_char_boundary(limit)]) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_shown_without_the_words_that_may_be_secrets() {
        for (command, expected) in [
            (
                "kubeadm init --config /run/a.yaml  && echo success > /run/b",
                "kubeadm init --config /run/a.yaml && echo ... > /run/b",
            ),
            ("'kubeadm' 'join' 'h:6443' '--token' 'abcdef.0123456789abcdef'", "kubeadm join ... --token ..."),
            ("echo hunter | chpasswd", "echo ... | chpasswd"),
            ("mysql -phunter2 -p hunter", "mysql ... -p ..."),
            ("PASSWORD='open sesame' login", "... login"),
            ("curl -u admin:hunter2 https://host/?sig=1", "curl -u ..."),
            ("cat <<END\nhunter2\nEND", "cat ..."),
            ("exit 3", "exit 3"),
        ] {
            assert_eq!(outline(command), expected);
        }
    }

    #[test]
    fn a_cause_loses_tokens_keys_and_what_the_user_data_calls_secret() {
        let mut secrets = Redactor::default();
        learn_secrets(
            &mut secrets,
            "{\"aadClientSecret\": \"hunter2~\"}\nlogin --password opensesame --key /etc/a.key",
        );
        let key = "0f".repeat(32);
        let line = format!("bad \"abcdef.0123456789abcdef\". {key} hunter2~ opensesame\x1b /etc/a.key");
        assert_eq!(cause(&line, &secrets), format!("bad \"{REDACTED}\". {REDACTED} {REDACTED} {REDACTED}  /etc/a.key"));
    }
}
