//! The tests of text that `[` and `[[` make. `None` stands for an outcome that only running them would tell.

use super::{Scope, Word};

/// The outcome of `a && b`.
pub fn and(a: Option<bool>, b: Option<bool>) -> Option<bool> {
    if a == Some(false) || b == Some(false) { Some(false) } else { a.and(b) }
}

/// The outcome of `a || b`.
pub fn or(a: Option<bool>, b: Option<bool>) -> Option<bool> {
    if a == Some(true) || b == Some(true) { Some(true) } else { a.and(b) }
}

/// The outcome of `[ ... ]`, given the words between the brackets.
pub fn single_brackets(words: &[Word], scope: &Scope) -> Option<bool> {
    let fields: Option<Vec<_>> = words.iter().map(|word| word.fields(scope)).collect();
    test(&fields?.concat())
}

/// The outcome of `[[ ... ]]`, given its terms with the operator before each. `&&` binds tighter than `||`.
pub fn double_brackets(terms: &[(&str, &[Word])], scope: &Scope) -> Option<bool> {
    let (mut earlier, mut current) = (Some(false), Some(true));
    for (operator, words) in terms {
        if *operator == "||" {
            earlier = or(earlier, current);
            current = Some(true);
        }
        current = and(current, term(words, scope));
    }
    or(earlier, current)
}

fn term(words: &[Word], scope: &Scope) -> Option<bool> {
    let arguments: Vec<_> = words.iter().map(|word| word.expand(scope)).collect::<Option<_>>()?;
    let is_pattern = arguments.len() > 2 && arguments.last()?.contains(['*', '?', '[', '\\']);
    if is_pattern { None } else { test(&arguments) }
}

fn test(arguments: &[String]) -> Option<bool> {
    match arguments {
        [] => Some(false),
        [text] => Some(!text.is_empty()),
        [operator, text] if operator == "-n" => Some(!text.is_empty()),
        [operator, text] if operator == "-z" => Some(text.is_empty()),
        [left, operator, right] if operator == "=" || operator == "==" => Some(left == right),
        [left, operator, right] if operator == "!=" => Some(left != right),
        [operator, rest @ ..] if operator == "!" && rest.len() <= 3 => Some(!test(rest)?),
        _ => None,
    }
}
