//! A line of flags, such as `--a=1 --b 2 --c`, split as systemd splits a variable.

use crate::error::{Error, Result};
use crate::spec::Pairs;

/// Kubernetes adds up the values of these when they are repeated.
const CUMULATIVE: [&str; 3] = ["feature-gates", "node-labels", "runtime-config"];

/// The flags of a line by name, without their dashes.
pub fn read(text: &str) -> Result<Pairs> {
    in_order(text).map(merged)
}

/// One value for each flag. Cumulative flags are joined, and of any other repeated flag the last wins.
pub fn merged(given: Vec<(String, String)>) -> Pairs {
    let mut flags = Pairs::default();
    for (name, value) in given {
        let is_cumulative = CUMULATIVE.contains(&name.as_str());
        let so_far = flags.entry(name).or_default();
        if !is_cumulative || so_far.is_empty() {
            *so_far = value;
        } else if !value.is_empty() {
            *so_far = format!("{so_far},{value}");
        }
    }
    flags
}

/// Each flag's name and value as they stand, repeats included. A flag with no value is `true`.
pub fn in_order(text: &str) -> Result<Vec<(String, String)>> {
    let mut flags = Vec::new();
    let mut words = split(text)?.into_iter().enumerate().peekable();
    while let Some((index, word)) = words.next() {
        if !word.starts_with('-') {
            return Err(Error::input(format!("word {} of the flags is not a flag", index + 1)));
        }
        let flag = word.trim_start_matches('-');
        if let Some((name, value)) = flag.split_once('=') {
            flags.push((name.into(), value.into()));
        } else if let Some((_, value)) = words.next_if(|(_, next)| !next.starts_with("--")) {
            flags.push((flag.into(), value));
        } else {
            flags.push((flag.into(), "true".into()));
        }
    }
    Ok(flags)
}

/// The two sides of a label or a feature gate. With no `=`, the value is empty.
pub fn name_and_value(item: &str) -> (&str, &str) {
    item.split_once('=').unwrap_or((item, ""))
}

/// Splits at white space outside quotes, and takes the quotes off. A backslash is a character like any other.
pub fn split(text: &str) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut open_quote = None;
    for c in text.chars() {
        match open_quote {
            None if c == '"' || c == '\'' => open_quote = Some(c),
            None if c.is_whitespace() => words.push(std::mem::take(&mut word)),
            Some(quote) if c == quote => open_quote = None,
            _ => word.push(c),
        }
    }
    if open_quote.is_some() {
        return Err(Error::input("a quote in the flags is never closed"));
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_follows_an_equals_sign_or_a_space_and_may_be_quoted() {
        let flags = read(r#"--a=1  --b -2 --c --d="x y" -e '\z'"#).unwrap();
        assert_eq!(flags.joined(), r"a=1,b=-2,c=true,d=x y,e=\z");
    }

    #[test]
    fn repeated_gates_add_up_and_of_other_flags_the_last_wins() {
        let flags =
            read("--feature-gates= --feature-gates=A=true --v=1 --feature-gates= --feature-gates=B=false --v=4");
        assert_eq!(flags.unwrap(), Pairs::from_iter([("feature-gates", "A=true,B=false"), ("v", "4")]));
    }

    #[test]
    fn a_stray_word_is_refused_by_its_number_for_it_may_be_a_secret() {
        assert_eq!(read("--a=1 hunter2").unwrap_err().to_string(), "word 2 of the flags is not a flag");
        assert!(read("--a='1").is_err());
    }
}
