//! A line of flags, such as `--a=1 --b 2 --c`, split as systemd splits a variable.

use crate::config::Pairs;

/// The last of a repeated flag wins.
pub fn read(text: &str) -> Result<Pairs, String> {
    in_order(text).map(Pairs::from_iter)
}

pub fn in_order(text: &str) -> Result<Vec<(String, String)>, String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    for c in text.chars().chain([' ']) {
        match (c, quote) {
            ('"' | '\'', None) => quote = Some(c),
            (c, Some(open)) if c == open => quote = None,
            (c, None) if c.is_whitespace() => {
                words.extend(Some(std::mem::take(&mut word)).filter(|word| !word.is_empty()))
            }
            (c, _) => word.push(c),
        }
    }
    if quote.is_some() {
        return Err("a quote in the flags is never closed".into());
    }
    let mut flags = Vec::new();
    let mut words = words.into_iter().enumerate().peekable();
    while let Some((index, word)) = words.next() {
        let flag = word.strip_prefix('-').ok_or(format!("word {} of the flags is not a flag", index + 1))?;
        let flag = flag.trim_start_matches('-');
        let (name, value) = match flag.split_once('=') {
            Some((name, value)) => (name, value.to_owned()),
            None => (flag, words.next_if(|(_, next)| !next.starts_with("--")).map_or("true".into(), |(_, next)| next)),
        };
        flags.push((name.into(), value));
    }
    Ok(flags)
}
