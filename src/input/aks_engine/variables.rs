//! The variables of a CustomScript command, from the environment or from the saved command line.

use std::collections::BTreeMap;

use super::scripts::MAIN_SCRIPT;
use crate::input::reader::Reader;
use crate::input::shell::{self, Statement};
use crate::spec::Problems;

/// The function with which generators until 2020 first tried whether a registry answers.
pub const RETRY: &str = "retrycmd_if_failure() { r=$1; w=$2; t=$3; shift && shift && shift; for i in $(seq 1 $r); \
    do timeout $t ${@}; [ $? -eq 0  ] && break || if [ $i -eq $r ]; then return 1; else sleep $w; fi; done };";

/// Variables that the scripts ignore too, that only their conditions read, or whose facts come from the custom data.
const UNUSED: [&str; 13] = [
    "GPU_NODE",
    "SGX_NODE",
    "NETWORK_MODE",
    "MASTER_VM_NAME",
    "ETCD_PEER_URL",
    "ETCD_CLIENT_URL",
    "POD_INFRA_CONTAINER_SPEC",
    "IS_HOSTED_MASTER",
    "IS_IPV6_ENABLED",
    "IS_IPV6_DUALSTACK_FEATURE_ENABLED",
    "CLUSTER_AUTOSCALER_ADDON",
    "ACI_CONNECTOR_ADDON",
    "AZURE_POLICY_ADDON",
];

/// The variables that the CustomScript extension (CSE) gives to aks-engine's script.
pub struct CseVariables {
    pub values: BTreeMap<String, String>,
    /// Whether all of them are meant for us. The environment also holds the extension's own variables.
    pub is_exhaustive: bool,
    /// Whether they were put together from an installed node, so that one which is missing says nothing.
    pub is_inferred: bool,
}

impl CseVariables {
    /// A reader of these variables that will not warn of those known to be unused.
    pub fn reader(self, problems: &mut Problems) -> Reader<'_> {
        let mut reader = Reader::new(self.values, problems);
        reader.ignore(&UNUSED);
        reader
    }

    /// This process's variables, but for any that is not UTF-8.
    pub fn from_environment() -> Self {
        let mut values = BTreeMap::new();
        for (name, value) in std::env::vars_os() {
            if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
                values.insert(name, value);
            }
        }
        Self { values, is_exhaustive: false, is_inferred: false }
    }

    /// The variables of a saved command, which is parsed and never run, or of lines of `NAME=value`.
    ///
    /// `None` if it has none, or if a shell would not see them as they were meant. Errors are noted under `place`.
    pub fn from_command(text: &str, place: &str, problems: &mut Problems) -> Option<Self> {
        // The variables of the generator's test of the network are no settings.
        let text = &text.replace(&format!("{RETRY} ERR_OUTBOUND_CONN_FAIL=50;"), "");
        let statements = problems.take(place, shell::parse(text))?;
        if passes_arguments(&statements) {
            let cause =
                "passes the settings to provision.sh as arguments, which is the format of acs-engine and is too old";
            problems.error(place, format!("{cause}; generate the template again with aks-engine 0.43 or later"));
            return None;
        }
        let mut values = BTreeMap::new();
        let mut ends_with_program = false;
        let mut previous_name = place;
        for statement in &statements {
            let assignments: Vec<_> = statement.words.iter().map_while(shell::Word::assignment).collect();
            let Some((last_name, _)) = assignments.last() else { continue };
            for (name, value) in &assignments {
                if is_rest_of_a_value(name) {
                    problems.error(
                        previous_name,
                        "its value is split by a space or a line break; remove the space or line break",
                    );
                    return None;
                }
                previous_name = name;
                let literal = value
                    .literal()
                    .ok_or("contains `$` or a backquote, which a shell would expand; put it in single quotes");
                values.insert((*name).to_owned(), problems.take(name, literal).unwrap_or("").to_owned());
            }
            let program = &statement.words[assignments.len()..];
            if is_split_by_a_value(statement, program) {
                let cause = "its value contains a space or a shell character that breaks the command";
                problems.error(last_name, format!("{cause}; put it in single quotes"));
                return None;
            }
            ends_with_program = !program.is_empty();
        }
        if values.is_empty() {
            problems.error(place, "contains no NAME=value assignments, so it is not a CustomScript command");
            return None;
        }
        let starts_with_variable = text.trim_start().starts_with(|c: char| c.is_ascii_uppercase());
        if !ends_with_program && !starts_with_variable {
            problems.error(place, "is truncated: it ends before the command that its variables are for");
        }
        Some(Self { values, is_exhaustive: true, is_inferred: false })
    }
}

/// Whether a shell is started on the main script with arguments, directly or in the text after a `-c`.
fn passes_arguments(statements: &[Statement]) -> bool {
    for statement in statements {
        let words: Vec<_> = statement.words.iter().map(|word| word.literal().unwrap_or_default()).collect();
        for (index, pair) in words.windows(2).enumerate() {
            let runs_script = pair[0].ends_with("sh") && pair[1].ends_with(MAIN_SCRIPT);
            if runs_script && index + 2 < words.len() {
                return true;
            }
            if pair[0] == "-c" && shell::parse(pair[1]).is_ok_and(|inner| passes_arguments(&inner)) {
                return true;
            }
        }
    }
    false
}

/// Whether a name is base64 that a space has cut off its variable. Its padding makes that look like an assignment.
///
/// It may be a private key, so it must never be shown as a name.
fn is_rest_of_a_value(name: &str) -> bool {
    const LONGEST_NAME: usize = 64;
    let has_both_cases = name.contains(char::is_uppercase) && name.contains(char::is_lowercase);
    !name.contains('_') && (has_both_cases || name.len() > LONGEST_NAME)
}

/// Whether a value that lacks its quotes has ended the assignments early. `program` is the words after them.
fn is_split_by_a_value(statement: &Statement, program: &[shell::Word]) -> bool {
    if program.is_empty() {
        return !statement.ends_plainly() || statement.is_redirected;
    }
    program.iter().filter_map(shell::Word::assignment).any(|(name, _)| name == name.to_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values of a command, and the places of its errors.
    fn read(text: &str) -> (Option<BTreeMap<String, String>>, Vec<String>) {
        let mut problems = Problems::default();
        let variables = CseVariables::from_command(text, "command", &mut problems);
        (variables.map(|variables| variables.values), problems.errors.into_iter().map(|error| error.place).collect())
    }

    #[test]
    fn a_whole_command_and_a_list_of_variables_read_alike() {
        let expected = BTreeMap::from([("A".into(), "x y".into()), ("B".into(), String::new())]);
        for text in ["echo $(date); A='x y' B= /usr/bin/nohup bash -c \"a >> log\"", "A=\"x y\"\nB=\n"] {
            assert_eq!(read(text), (Some(expected.clone()), Vec::new()), "{text}");
        }
    }

    #[test]
    fn the_old_test_of_the_network_sets_nothing() {
        let test =
            "ERR_OUTBOUND_CONN_FAIL=50; retrycmd_if_failure 50 1 3 nc -vz a.test 443 || exit $ERR_OUTBOUND_CONN_FAIL";
        assert_eq!(read(&format!("echo; {RETRY} {test}; A=1 run")), read("A=1 run"));
    }

    #[test]
    fn base64_that_a_space_has_cut_off_is_not_taken_for_a_name() {
        for text in ["A=1 KEY= c2VjcmV0cw== B=2 run", "KEY=[\"YQ==\", c2VjcmV0cw==] run", "KEY=YWJj\nc2VjcmV0cw==\n"] {
            assert_eq!(read(text), (None, vec!["KEY".to_owned()]), "{text}");
        }
        assert_eq!(read("https_proxy=a My_Own=b run").1, Vec::<String>::new());
    }

    #[test]
    fn a_value_that_breaks_the_command_is_named() {
        for secret in ["a b", "a&b", "a|b"] {
            assert_eq!(read(&format!("A=1 SECRET={secret} B=2 run")), (None, vec!["SECRET".into()]), "{secret}");
        }
    }

    #[test]
    fn a_value_that_a_shell_would_expand_is_an_error() {
        assert_eq!(read("A=1 SECRET=a$b run").1, ["SECRET"]);
    }

    #[test]
    fn settings_that_are_passed_as_arguments_are_refused() {
        let command =
            |arguments| format!("A=1 nohup bash -c \"/bin/bash /opt/provision.sh {arguments} >>log 2>&1 &\" &");
        assert_eq!(read(&command("one two")), (None, vec!["command".into()]));
        assert_eq!(read(&command("")).1, [""; 0]);
    }

    #[test]
    fn a_command_that_ends_among_its_variables_is_cut_off() {
        assert_eq!(read("echo hello; A=1 B=2").1, ["command"]);
        assert_eq!(read("echo hello"), (None, vec!["command".into()]));
    }
}
