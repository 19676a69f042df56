//! The page of every command and flag.

use clap::{Arg, Args, Command, CommandFactory};

use super::{head, row};
use crate::cli::args::{Cli, Input};

const OPENING: &str = "# Every command and flag

`make golden` generates this page from the code, and `nodeboot COMMAND --help` prints the same facts.
[Commands](../commands.md) explains how a run works, and [exit codes](../exit-codes.md) have their own page.
";

/// The whole page.
pub fn page() -> String {
    let program = Cli::command();
    let input = Input::augment_args(Command::new("input"));
    let mut page = format!("{OPENING}\n## Flags of every command\n{}", table(program.get_arguments()));
    page += "\n## Input flags\n\nWith none of these, a command reads the config that the last `apply` saved.\n";
    page += &table(input.get_arguments());
    add_subcommands(&mut page, "nodeboot", &program);
    page
}

fn add_subcommands(page: &mut String, parent: &str, group: &Command) {
    for command in group.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = format!("{parent} {}", command.get_name());
        if command.has_subcommands() {
            add_subcommands(page, &name, command);
            continue;
        }
        *page += &format!("\n## {name}\n\n{}.", command.get_about().expect(&name));
        let (input, own): (Vec<_>, Vec<_>) = command.get_arguments().partition(|argument| is_input(argument));
        *page += if input.is_empty() { "\n" } else { " It takes the [input flags](#input-flags).\n" };
        if !own.is_empty() {
            *page += &table(own.into_iter());
        }
    }
}

fn is_input(argument: &Arg) -> bool {
    argument.get_help_heading().is_some_and(|heading| heading.starts_with("Input"))
}

fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let mut table = head(&["Argument", "Default", "Effect"]);
    for argument in arguments.filter(|argument| !argument.is_hide_set()) {
        let help = argument.get_help().unwrap_or_else(|| panic!("{} has no help", argument.get_id())).to_string();
        let (effect, default) = match help.split_once(" [default: ") {
            Some((effect, default)) => (effect, default.trim_end_matches(']').to_owned()),
            None => (help.as_str(), default_of(argument)),
        };
        table += &row(&[&format!("`{}`", usage(argument)), &default, &format!("{effect}.{}", choices(argument))]);
    }
    table
}

fn usage(argument: &Arg) -> String {
    let named = argument.get_value_names().and_then(<[_]>::first);
    let value = named.map_or(argument.get_id().as_str().to_uppercase(), ToString::to_string);
    match argument.get_long() {
        Some(flag) if argument.get_action().takes_values() => format!("--{flag} {value}"),
        Some(flag) => format!("--{flag}"),
        None => value,
    }
}

fn default_of(argument: &Arg) -> String {
    match argument.get_default_values().first() {
        Some(value) => format!("`{}`", value.to_string_lossy()),
        None if argument.is_required_set() => "required".into(),
        None => String::new(),
    }
}

fn choices(argument: &Arg) -> String {
    let values: Vec<_> = argument.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
    if values.is_empty() || !argument.get_action().takes_values() {
        return String::new();
    }
    format!(" Values: {}.", values.join(", "))
}
