//! The variables, such as `$RELEASE`, that some of cloud-config's texts may hold.

/// Whether `text` holds the variable `name`.
pub fn mentions(text: &str, name: &str) -> bool {
    fill(text, name, "") != text
}

/// `text` with `value` for each `$name` and `${name}`. A longer name that starts the same is another variable.
pub fn fill(text: &str, name: &str, value: &str) -> String {
    let bare = format!("${name}");
    let text = text.replace(&format!("${{{name}}}"), value);
    let mut pieces = text.split(&bare);
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_longer = piece.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        filled += if is_longer { &bare } else { value };
        filled += piece;
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_name_is_filled_in() {
        let text = "$RELEASE ${RELEASE}x $RELEASE-updates $RELEASES $(ARCH)";
        assert_eq!(fill(text, "RELEASE", "noble"), "noble noblex noble-updates $RELEASES $(ARCH)");
        assert!(!mentions("$RELEASES", "RELEASE"));
    }
}
