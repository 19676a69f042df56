use super::*;

fn words(text: &str) -> Vec<Vec<Option<String>>> {
    let scope = Scope::from([("a".into(), "1 2".into())]);
    let expand = |command: &Statement| command.words.iter().map(|word| word.expand(&scope)).collect();
    parse(text).unwrap().iter().map(expand).collect()
}

#[test]
fn quoting_is_undone_as_a_shell_undoes_it() {
    let parsed = words(r#"x 'a"b\c'\''d' "\"\n\$${a}" ["p","q"] $b "$(echo ")")" # no"#);
    let text = |text: &str| Some(text.to_owned());
    assert_eq!(parsed, [[text("x"), text(r#"a"b\c'd"#), text("\"\\n$1 2"), text("[p,q]"), None, None]]);
}

#[test]
fn a_here_document_is_not_taken_for_commands() {
    assert_eq!(words("cat <<'END' >f\nit's sed\nEND\nls").len(), 2);
}

#[test]
fn any_words_that_it_expands_are_the_same_to_sh() {
    let pieces = ["'", "\"", "\\", "$a", "${a}", "$", "\\\n", " ", "\t", "#", "é", "_", "=", "!", "{", ",", "}"];
    let mut random = fastrand::Rng::with_seed(1);
    let mut compared = 0;
    for _ in 0..3000 {
        let words: String = (0..random.usize(1..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let line = format!("printf '<%s>' x {words} x");
        let Ok([command]) = parse(&line).map_err(drop).and_then(|all| <[_; 1]>::try_from(all).map_err(drop)) else {
            continue;
        };
        let scope = Scope::from([("a".into(), "1 2".into())]);
        let fields: Option<Vec<_>> = command.words[2..].iter().map(|word| word.fields(&scope)).collect();
        let Some(fields) = fields else { continue };
        let ours: String = fields.iter().flatten().map(|field| format!("<{field}>")).collect();
        let real = std::process::Command::new("sh").env("a", "1 2").args(["-c", &line]).output().unwrap();
        assert_eq!(ours, String::from_utf8(real.stdout).unwrap(), "{words:?}");
        compared += 1;
    }
    assert!(compared > 500);
}

#[test]
fn no_text_makes_it_panic() {
    let pieces = ["$", "{", "}", "(", ")", "'", "\"", "\\", "`", "\n", "é", "a", "=", " ", "<<", "#", "&", ";"];
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..20_000 {
        let text: String = (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        match parse(&text) {
            Ok(commands) => assert!(commands.iter().all(|command| text.get(command.span.clone()).is_some())),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 0);
    assert!(parse(&"$(\"".repeat(100_000)).unwrap_err().to_string().contains("nested"));
}

#[test]
fn a_quoted_quote_in_an_expansion_opens_nothing() {
    assert_eq!(words("x ${a#'\"'}\ny \"${a:-it's}\"").len(), 2);
}

#[test]
fn the_number_of_a_redirected_file_is_no_argument() {
    assert_eq!(words("run 1 2>&1 >log")[0], [Some("run".into()), Some("1".into())]);
}

/// The arguments of each `echo` that a script may reach, with `a` set to `Yes` and `e` to nothing.
fn echoes(script: &str) -> Result<String> {
    let sources = [trace::Source::new(script.into())?];
    let scope = Scope::from([("a".into(), "Yes".into()), ("e".into(), String::new())]);
    let commands = trace::reached(&sources, scope, &[("timed", 1)], trace::Functions::Called)?;
    let echoes = commands.iter().filter(|command| command.starts_with(&["echo"]));
    Ok(echoes.map(|echo| echo.words[1].as_deref().unwrap_or("?")).collect())
}

#[test]
fn conditions_on_known_text_are_decided_as_bash_decides_them() {
    let tests = [
        "[[ $a == Yes ]]",
        "[[ ${a,,} = \"yes\" ]]",
        "[ \"$a\" != Yes ]",
        "[[ -n ${e:-} ]]",
        "[ -n $e ]",
        "[ ! -z $e ]",
        "! [[ -z $e ]]",
        "[[ -n $a || -n $e && -n $e ]]",
        "[[ -n $a && $e != \"\" ]]",
        "[[ -n $a && ! -n $a ]]",
        "{ false; }",
        "(true)",
        "$is_set",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut condition = || {
        let mut text = tests[random.usize(..tests.len())].to_owned();
        for _ in 0..random.usize(..3) {
            text += [" && ", " ||\n"][random.usize(..2)];
            text += tests[random.usize(..tests.len())];
        }
        text
    };
    let mut script = "is_set=true\nunused() { echo u; }\n".to_owned();
    for _ in 0..200 {
        let [a, b, c, d] = [(); 4].map(|()| condition());
        script += &format!("f()\n{{\n{a} || return\necho 1\n}}\nif {b}; then f; elif {c}\nthen echo 2; else\n");
        script += &format!("{d} && is_set=false\necho $is_set\nfi\n");
    }
    let real = std::process::Command::new("bash").envs([("a", "Yes"), ("e", "")]).args(["-c", &script]).output();
    assert_eq!(echoes(&script).unwrap(), String::from_utf8(real.unwrap().stdout).unwrap().replace('\n', ""));
}

#[test]
fn what_only_the_machine_can_decide_goes_both_ways() {
    for (script, expected) in [
        ("if [ -f /x ]; then echo 1; else echo 2; fi", "12"),
        ("if [[ $OS == $OTHER ]] && [[ -n $e ]]; then echo 1; fi", ""),
        ("[[ $a == Y* ]] || echo 1; [[ $a > Z ]] || echo 2; [[ ( -n $a ) ]] || echo 3", "123"),
        ("x=1; if probe; then x=2; echo $x; fi; echo $x", "2?"),
        ("f() { probe || return; echo 1; }; f", "1"),
        ("for a in 1 2; do echo $a; done; until probe; do echo 1; done", "?1"),
        ("case $x in\n  echo|b) echo 1 ;;\n  *) echo 2 ;;\nesac\necho 3", "123"),
        ("function f { echo 1; f; }; function g() { echo 2; }; timed label f", "1"),
        ("list=(echo 1); exit 1; fi; echo 2", "2"),
    ] {
        assert_eq!(echoes(script).unwrap(), expected, "{script}");
    }
}

#[test]
fn a_script_that_multiplies_its_work_is_refused() {
    let doubling_calls: String = (1..40).map(|n| format!("f{n}() {{ f{0}; f{0}; }}\n", n - 1)).collect();
    let deep_calls: String = (1..1000).map(|n| format!("f{n}() {{ f{}; }}\n", n - 1)).collect();
    for script in [doubling_calls + "f39", deep_calls + "f999", "a=$a$a\n".repeat(64)] {
        assert!(echoes(&script).unwrap_err().to_string().contains("too complex"));
    }
    assert!(echoes(&"if ".repeat(10_000)).unwrap_err().to_string().contains("nested"));
}

#[test]
fn no_order_of_keywords_makes_a_trace_fail() {
    let pieces: Vec<_> =
        "if then else fi for do done case esac function { } ( ) [[ ]] [ ! && | ; f".split(' ').collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let words: Vec<_> = (0..random.usize(..10)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        assert_eq!(echoes(&format!("echo 1; {}", words.join(" "))).unwrap(), "1", "{words:?}");
    }
}
