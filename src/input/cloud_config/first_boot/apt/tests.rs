use super::*;
use crate::spec::machine::KeyName;
use crate::spec::yaml;

const FINGERPRINT: &str = "0123456789ABCDEF0123456789ABCDEF01234567";

fn parsed(settings: &str) -> (Apt, Problems) {
    let mut problems = Problems::default();
    (read(&yaml::parse_cloud_config(&format!("apt: {{{settings}}}")).unwrap(), &mut problems), problems)
}

#[test]
fn a_source_waits_for_the_key_that_its_id_names() {
    let (apt, problems) = parsed(&format!(
        "sources: {{a: {{source: 'deb [signed-by=$KEY_FILE] http://a x main', keyid: {FINGERPRINT}}}}}"
    ));
    assert!(problems.errors.is_empty() && problems.warnings.is_empty(), "{problems:?}");
    assert_eq!(apt.lists[0].lines, ["deb [signed-by=/etc/apt/cloud-init.gpg.d/a.gpg] http://a x main"]);
    assert_eq!(apt.lists[0].keys, [apt.keys[0].path.clone()]);
}

#[test]
fn a_source_whose_key_is_missing_or_bad_is_left_out_whole() {
    for keys in [
        "source: 'deb [signed-by=$KEY_FILE] http://a x main'",
        "source: deb http://a x main, keyid: nonsense",
        "source: deb http://a x main, key: nonsense",
        "source: deb http://a x main, keyid: 0123456789ABCDEF, keyserver: 'ldap://a'",
        "source: 'cloud-archive:zed', keyid: 0123456789ABCDEF",
        "source: 'ppa:a/../b'",
    ] {
        let (apt, problems) = parsed(&format!("sources: {{a: {{{keys}}}}}"));
        assert_eq!((apt.lists.len(), apt.keys.len(), problems.errors.len()), (0, 0, 1), "{keys}");
    }
}

#[test]
fn a_command_in_a_source_is_warned_of() {
    for (suite, warnings) in [("$(lsb_release -cs) main", 1), ("$(ARCH)/", 0)] {
        assert_eq!(parsed(&format!("sources: {{a: {{source: 'deb http://a {suite}'}}}}")).1.warnings.len(), warnings);
    }
}

#[test]
fn a_key_server_is_named_as_gpg_takes_it() {
    for (given, expected) in [
        ("keys.test", "http://keys.test:11371/"),
        ("hkp://keys.test:80", "http://keys.test/"),
        ("hkps://keys.test", "https://keys.test/"),
        ("http://keys.test:8080/", "http://keys.test:8080/"),
    ] {
        assert_eq!(keys::server(&serde_json::json!({"keyserver": given})).unwrap().expose().as_str(), expected);
    }
}

#[test]
fn a_ppa_becomes_a_line_that_only_its_own_key_may_sign() {
    for (name, archive) in [("team/tools", "tools"), ("team/ubuntu/tools", "tools"), ("team", "ppa")] {
        let (apt, _) = parsed(&format!("sources: {{a: {{source: 'ppa:{name}'}}}}"));
        let key = "/etc/apt/cloud-init.gpg.d/a-ppa.gpg";
        let line =
            format!("deb [signed-by={key}] https://ppa.launchpadcontent.net/team/{archive}/ubuntu $RELEASE main");
        assert_eq!(apt.lists[0].lines, [line]);
        let KeyName::Ppa(description) = &apt.keys[0].name else { panic!("{name}") };
        assert_eq!(description.expose().path(), format!("/devel/~team/+archive/ubuntu/{archive}"));
    }
}

#[test]
fn entries_with_one_file_name_share_the_list_and_keep_their_own_keys() {
    let entry =
        |host: &str| format!("{host}: {{filename: x.list, source: deb http://{host} x main, keyid: {FINGERPRINT}}}");
    let (apt, _) = parsed(&format!("sources: {{{}, {}}}", entry("a"), entry("b")));
    let [list] = &apt.lists[..] else { panic!() };
    assert_eq!(list.lines.len(), 2);
    assert_ne!(apt.keys[0].path, apt.keys[1].path);
}

#[test]
fn this_architectures_mirror_wins_and_also_serves_security_updates() {
    let mirrors = format!(
        "primary: [{{arches: [default], uri: 'http://any'}}, {{arches: [{ARCHITECTURE}], uri: 'http://own'}}, \
         {{arches: [s390x], uri: 'http://other'}}]"
    );
    let (apt, _) = parsed(&mirrors);
    assert_eq!([apt.primary.as_deref(), apt.security.as_deref()], [Some("http://own"); 2]);
    assert!(apt.system_sources.is_some());
    assert!(parsed(&format!("{mirrors}, preserve_sources_list: true")).0.system_sources.is_none());
    assert!(parsed("primary: [{arches: [default], uri: 'http://a', keyid: x}]").0.system_sources.is_none());
}
