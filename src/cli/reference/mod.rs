//! The pages of `docs/reference`, which are generated from the doc comments of the checks, the flags and the settings.

mod checks;
mod commands;
mod settings;

use std::path::Path;

/// A row of a Markdown table.
fn row(cells: &[&str]) -> String {
    let cells: Vec<_> = cells.iter().map(|cell| cell.replace('|', "\\|").replace('\n', " ")).collect();
    format!("| {} |\n", cells.join(" | "))
}

/// The head of a Markdown table.
fn head(titles: &[&str]) -> String {
    format!("\n{}{}|\n", row(titles), "|---".repeat(titles.len()))
}

#[test]
fn the_golden_reference_pages_are_what_the_code_says() {
    for (name, page) in [("checks", checks::page()), ("commands", commands::page()), ("settings", settings::page())] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("docs/reference/{name}.md"));
        if std::env::var_os("NODEBOOT_UPDATE_GOLDEN").is_some() {
            std::fs::write(&path, &page).unwrap();
        }
        let stored = std::fs::read_to_string(&path).unwrap_or_default();
        assert!(stored == page, "{} is out of date. Run `make golden`.", path.display());
    }
}
