//! Groups, users, sudo and SSH.

use std::path::{Path, PathBuf};

use crate::builder::encode;
use crate::builder::first_boot::BootBuilder;
use crate::engine::step::StepName;
use crate::order::phase::Phase;
use crate::resource::account::{GroupAccount, GroupMembers, UserAccount};
use crate::resource::authorized_keys::AuthorizedKeys;
use crate::resource::entry::{Directory, Unowned};
use crate::resource::file::{File, Wanted};
use crate::resource::first_boot::{GivenHostKeys, HostKeys, SetPassword};
use crate::resource::once::{FileTopic, OnceKey};
use crate::spec::Owner;
use crate::spec::machine::{Instance, Machine, NewPassword, Password, User};

const SUDOERS: &str = "/etc/sudoers.d/90-cloud-init-users";

/// Adds all that decides who can log in. There is no `instance` in a plan of user data alone.
///
/// The default user, that user's keys and the host keys are essential: without any of them, nobody gets in.
pub fn add(plan: &mut BootBuilder<'_>, machine: &Machine, instance: Option<&Instance>) {
    let mut users = machine.users.clone();
    let mut admin = None;
    if let Some(default) = default_user(machine, instance, &plan.base().facts.os.id) {
        admin = Some(default.name.clone());
        merge(&mut users, default);
    }

    add_groups_and_users(plan, machine, &users, admin.as_deref());
    plan.next_turn();
    add_authorized_keys(plan, &users, admin.as_deref());
    add_sudo_rules(plan, &users);
    if instance.is_some() {
        let name = StepName::task("host-keys", "SSH host keys");
        if let Some(step) =
            plan.once(Phase::Accounts, name, OnceKey::HostKeys, HostKeys { keeps_old: machine.keeps_host_keys })
        {
            step.essential();
        }
    }
    if let Some(allows) = machine.allows_passwords.or(instance.and_then(|instance| instance.allows_passwords)) {
        add_password_login(plan, allows);
    }
    if !machine.host_keys.is_empty() {
        let keys = GivenHostKeys { keys: machine.host_keys.clone(), keeps_others: machine.keeps_host_keys };
        plan.next_turn();
        plan.once(
            Phase::Accounts,
            StepName::task("given-host-keys", "given SSH host keys"),
            OnceKey::GivenHostKeys,
            keys,
        );
    }
    add_passwords(plan, machine, admin.as_deref());
}

/// One at a time, for each locks the same files.
fn add_passwords(plan: &mut BootBuilder<'_>, machine: &Machine, admin: Option<&str>) {
    for NewPassword { user, password, expires } in machine.passwords.iter().cloned() {
        // The reader has warned if there will be no default user.
        let Some(user) = user.as_deref().or(admin) else { continue };
        let name = StepName::task_for("password", user, format!("password of {user}"));
        plan.next_turn();
        plan.once(Phase::Accounts, name, OnceKey::Password(user), SetPassword { user: user.into(), password, expires });
    }
}

/// The platform's admin, or else a user named after the distribution.
fn default_user(machine: &Machine, instance: Option<&Instance>, distribution: &str) -> Option<User> {
    let Instance { admin, password, mut keys, .. } = instance.cloned().unwrap_or_default();
    let name = match admin {
        Some(admin) => admin,
        None if distribution.is_empty() || machine.omits_default_user => return None,
        None => distribution.into(),
    };
    keys.extend_from_slice(&machine.default_user_keys);
    Some(User {
        name,
        options: vec!["--create-home".into(), "--shell=/bin/bash".into()],
        groups: vec!["adm".into(), "sudo".into()],
        is_locked: password.is_none(),
        password: password.map(|text| Password { text, is_hashed: false, is_for_new_user_only: false }),
        sudo: vec!["ALL=(ALL) NOPASSWD:ALL".into()],
        keys,
        ..User::default()
    })
}

/// Puts the default user among `users`. An entry of the same name keeps what it sets, and gains the rest.
fn merge(users: &mut Vec<User>, default: User) {
    let Some(listed) = users.iter_mut().find(|user| user.name == default.name) else {
        users.push(default);
        return;
    };
    listed.keys.extend(default.keys);
    listed.is_locked &= default.is_locked;
    if listed.password.is_none() {
        listed.password = default.password;
    }
    if listed.sudo.is_empty() {
        listed.sudo = default.sudo;
    }
}

/// One at a time, so that ids follow the order of the lists.
fn add_groups_and_users(plan: &mut BootBuilder<'_>, machine: &Machine, users: &[User], admin: Option<&str>) {
    for (group, _) in &machine.groups {
        let name = StepName::task_for("group", group, format!("group {group}"));
        plan.next_turn();
        plan.once(Phase::Accounts, name, OnceKey::Group(group), GroupAccount(group.clone()));
    }
    for user in users {
        let name = StepName::task_for("user", &user.name, format!("user {}", user.name));
        let account = UserAccount::from_cloud_config(user.clone());
        plan.next_turn();
        let step = plan.once(Phase::Accounts, name, OnceKey::User(&user.name), account);
        if let Some(step) = step
            && admin == Some(&user.name)
        {
            step.essential();
        }
    }
    for (group, members) in machine.groups.iter().filter(|(_, members)| !members.is_empty()) {
        let name = StepName::task_for("group-members", group, format!("members of {group}"));
        let members = GroupMembers { group: group.clone(), members: members.clone() };
        plan.next_turn();
        plan.once(Phase::Accounts, name, OnceKey::GroupMembers(group), members);
    }
}

fn add_authorized_keys(plan: &mut BootBuilder<'_>, users: &[User], admin: Option<&str>) {
    for user in users.iter().filter(|user| !user.keys.is_empty()) {
        let name = StepName::task_for("authorized-keys", &user.name, format!("SSH keys of {}", user.name));
        let keys = AuthorizedKeys { owner: Owner::user(&user.name), home: home_of(user), keys: user.keys.clone() };
        let step = plan.once(Phase::Accounts, name, OnceKey::AuthorizedKeys(&user.name), keys);
        if let Some(step) = step
            && admin == Some(&user.name)
        {
            step.essential();
        }
    }
}

fn home_of(user: &User) -> PathBuf {
    match &user.home {
        Some(home) => home.clone(),
        None if user.name == "root" => "/root".into(),
        None => Path::new("/home").join(&user.name),
    }
}

fn add_sudo_rules(plan: &mut BootBuilder<'_>, users: &[User]) {
    let mut rules = Vec::new();
    for user in users {
        rules.extend(user.sudo.iter().map(|rule| format!("{} {rule}", user.name)));
    }
    if rules.is_empty() {
        return;
    }
    let with_rules = move |_: &_, old: Option<&[u8]>| {
        let old = String::from_utf8_lossy(old.unwrap_or(b""));
        Ok(Wanted::Content(encode::with_added_lines(&old, &rules).into()))
    };
    plan.default_file(FileTopic::Accounts, Directory { mode: 0o750, ..Directory::new("/etc/sudoers.d") });
    plan.default_file(FileTopic::Accounts, File::composed(SUDOERS, with_rules).mode(0o440));
}

fn add_password_login(plan: &mut BootBuilder<'_>, is_allowed: bool) {
    const SETTING: &str = "PasswordAuthentication";
    let value = if is_allowed { "yes" } else { "no" };
    let config = File::edited("/etc/ssh/sshd_config", move |text| {
        let others: String = text?.split_inclusive('\n').filter(|line| !line.starts_with(SETTING)).collect();
        // At the very top, for sshd keeps the first value that it reads, and images include drop-ins early.
        Some(format!("{SETTING} {value}\n{others}"))
    });
    let name = StepName::task("password-login", "password log-in");
    plan.once(Phase::Accounts, name, OnceKey::PasswordLogin, Unowned(config));
}
