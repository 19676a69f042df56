//! Users and groups, for nodes and for first boots alike.

use async_trait::async_trait;

use crate::engine::context::{Context, Exclusive};
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::Result;
use crate::retry::backoff::Backoff;
use crate::spec::machine::{Password, User};
use crate::sys::accounts;
use crate::sys::process::Command;
use crate::sys::root::Root;

const CREATE_IF_MISSING: &str = "create if missing";

/// A user who must exist.
pub struct UserAccount {
    user: User,
    policy: Policy,
}

/// How far an account is ours once it exists.
enum Policy {
    /// It is checked on every run: it never expires, and it is in this group if there is such a group.
    Maintained { group: Option<&'static str> },
    /// Its groups, password and lock are set as cloud-init would. A password cannot be checked, so the work is due
    /// whenever it is in a plan, and the plan decides how often that is.
    SetUp,
}

/// The next thing that a maintained account needs.
struct Fix {
    kind: ChangeKind,
    summary: &'static str,
    command: Command,
}

impl UserAccount {
    /// A node's user who logs in, with a home and a shell.
    pub fn admin(name: &str) -> Self {
        Self::maintained(name, &["--create-home", "--shell", "/bin/bash"])
    }

    /// A node's user for a service, with no home and no shell.
    pub fn service(name: &str) -> Self {
        Self::maintained(name, &["--system", "--no-create-home", "--shell", "/usr/sbin/nologin"])
    }

    /// A node's user who logs in, and who joins `group` if that exists.
    pub fn admin_in(name: &str, group: &'static str) -> Self {
        Self { policy: Policy::Maintained { group: Some(group) }, ..Self::admin(name) }
    }

    /// A user as cloud-config describes one. It is always due, so a plan runs it once.
    pub fn from_cloud_config(user: User) -> Self {
        Self { user, policy: Policy::SetUp }
    }

    fn maintained(name: &str, options: &[&str]) -> Self {
        let options = options.iter().map(|option| option.to_string()).collect();
        Self {
            user: User { name: name.into(), options, ..User::default() },
            policy: Policy::Maintained { group: None },
        }
    }

    fn exists(&self, root: &Root) -> bool {
        accounts::user(root, &self.user.name).is_some()
    }

    fn useradd(&self, root: &Root) -> Command {
        let User { name, options, primary_group, groups, .. } = &self.user;
        let mut command = Command::new("useradd").args(options);
        if let Some(group) = primary_group {
            command = command.arg(format!("--gid={group}"));
        } else if accounts::group_id(root, name).is_some() {
            // useradd refuses to make the user's own group where there is one already.
            command = command.arg(format!("--gid={name}"));
        } else if matches!(self.policy, Policy::Maintained { .. }) {
            command = command.arg("--user-group");
        }
        if !groups.is_empty() {
            command = command.arg(format!("--groups={}", groups.join(",")));
        }
        command.arg(name)
    }

    fn next_fix(&self, root: &Root, group: Option<&str>) -> Option<Fix> {
        let name = self.user.name.as_str();
        if !self.exists(root) {
            return Some(Fix { kind: ChangeKind::Create, summary: "create", command: self.useradd(root) });
        }
        if accounts::expires(root, name) {
            let command = Command::new("chage").args(["-E", "-1", "-I", "-1", "-m", "0", "-M", "99999", name]);
            return Some(Fix { kind: ChangeKind::Other, summary: "turn off account and password expiry", command });
        }
        if let Some(group) = group
            && accounts::group_id(root, group).is_some()
            && !accounts::is_member(root, name, group)
        {
            return Some(Fix { kind: ChangeKind::Other, summary: "add to its group", command: join(name, group) });
        }
        None
    }

    async fn maintain(&self, cx: &Context, group: Option<&str>) -> Result<()> {
        const MAX_FIXES: usize = 3;
        let _turn = cx.exclusive(Exclusive::Accounts).await;
        let _critical_section = cx.critical_section().await;
        // The provisioning agent may be making the same user, or holding the files' lock.
        let apply_next_fix = || async {
            if let Some(fix) = self.next_fix(&cx.root, group) {
                cx.system.attempt(&fix.command).await?;
            }
            Ok(())
        };
        for _ in 0..MAX_FIXES {
            cx.reporter.retry(Backoff::GENTLE.attempts(5), apply_next_fix).await?;
        }
        Ok(())
    }

    async fn set_up(&self, cx: &Context) -> Result<()> {
        let _critical_section = cx.critical_section().await;
        let user = &self.user;
        let is_new = !self.exists(&cx.root);
        if is_new {
            for group in user.groups.iter().chain(&user.primary_group) {
                create_group(cx, group).await?;
            }
            cx.system.run(&self.useradd(&cx.root)).await?;
        }
        if let Some(password) = &user.password
            && (is_new || !password.is_for_new_user_only)
        {
            cx.system.run(&chpasswd(&user.name, password)).await?;
        }
        if user.is_locked {
            cx.system.run(&Command::new("passwd").args(["--lock", &user.name])).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Resource for UserAccount {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let Policy::Maintained { group } = self.policy else {
            return Ok(Status::differs(ChangeKind::Create, CREATE_IF_MISSING));
        };
        Ok(match self.next_fix(&cx.root, group) {
            Some(fix) => Status::differs(fix.kind, fix.summary),
            None => Status::Current,
        })
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        match self.policy {
            Policy::Maintained { group } => self.maintain(cx, group).await,
            Policy::SetUp => self.set_up(cx).await,
        }
    }
}

/// A group that must exist. It is always due, so a plan runs it once.
pub struct GroupAccount(pub String);

#[async_trait]
impl Resource for GroupAccount {
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(Status::differs(ChangeKind::Create, CREATE_IF_MISSING))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        create_group(cx, &self.0).await
    }
}

/// Users who are added to a group. It is always due, so a plan runs it once.
pub struct GroupMembers {
    pub group: String,
    pub members: Vec<String>,
}

#[async_trait]
impl Resource for GroupMembers {
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(Status::differs(ChangeKind::Other, format!("add {}", self.members.join(", "))))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        for member in &self.members {
            cx.system.run(&join(member, &self.group)).await?;
        }
        Ok(())
    }
}

/// The command that sets a password, which it gets on standard input.
pub fn chpasswd(user: &str, password: &Password) -> Command {
    let command = Command::new("chpasswd").stdin(format!("{user}:{}\n", password.text.expose()));
    if password.is_hashed { command.arg("--encrypted") } else { command }
}

fn join(user: &str, group: &str) -> Command {
    Command::new("usermod").args(["--append", "--groups", group, user])
}

/// Makes a group, unless it exists or is named by its id.
async fn create_group(cx: &Context, name: &str) -> Result<()> {
    let is_id = name.parse::<u32>().is_ok();
    if !is_id && accounts::group_id(&cx.root, name).is_none() {
        cx.system.run(&Command::new("groupadd").arg(name)).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::secret::Secret;

    const PASSWD: &str = "ops:x:1000:1000::/home/ops:/bin/bash\n";

    fn listed_user() -> UserAccount {
        UserAccount::from_cloud_config(User {
            name: "ops".into(),
            groups: ["adm", "lab", "44"].map(String::from).into(),
            password: Some(Password { text: Secret::new("$6$hash"), is_hashed: true, is_for_new_user_only: true }),
            is_locked: true,
            ..User::default()
        })
    }

    fn next_command(fixture: &Fixture, group: Option<&str>) -> Option<String> {
        Some(UserAccount::admin("ops").next_fix(&fixture.cx.root, group)?.command.line())
    }

    #[tokio::test]
    async fn a_missing_user_gets_a_group_of_its_name_unless_there_is_one() {
        let fixture = Fixture::new();
        assert_eq!(fixture.pending(&UserAccount::admin("ops")).await, Some(ChangeKind::Create));
        assert!(next_command(&fixture, None).unwrap().ends_with(" --user-group ops"));
        fixture.write("/etc/group", "ops:x:1000:\n");
        assert!(next_command(&fixture, None).unwrap().ends_with(" --gid=ops ops"));
    }

    #[test]
    fn a_nodes_user_is_kept_from_expiring() {
        let fixture = Fixture::new();
        fixture.write("/etc/passwd", PASSWD);
        assert_eq!(next_command(&fixture, None), None);
        fixture.write("/etc/shadow", "ops:!:19000:7:90:7:::\n");
        assert!(next_command(&fixture, None).unwrap().starts_with("chage "));
    }

    #[test]
    fn a_nodes_user_joins_a_group_only_if_it_exists() {
        let fixture = Fixture::new();
        fixture.write("/etc/passwd", PASSWD);
        assert_eq!(next_command(&fixture, Some("docker")), None);
        fixture.write("/etc/group", "docker:x:999:devops\n");
        assert_eq!(next_command(&fixture, Some("docker")).unwrap(), "usermod --append --groups docker ops");
        fixture.write("/etc/group", "docker:x:999:devops,ops\n");
        assert_eq!(next_command(&fixture, Some("docker")), None);
    }

    #[tokio::test]
    async fn a_new_user_gets_its_missing_groups_first_and_its_password_on_standard_input() {
        let fixture = Fixture::new();
        fixture.write("/etc/group", "adm:x:4:\n");
        fixture.converge(&listed_user()).await.unwrap();
        assert_eq!(
            fixture.programs.calls(),
            ["groupadd lab", "useradd --groups=adm,lab,44 ops", "chpasswd --encrypted", "passwd --lock ops"]
        );
        assert_eq!(fixture.programs.stdin_of("chpasswd").unwrap(), "ops:$6$hash\n");
    }

    #[tokio::test]
    async fn an_existing_user_keeps_its_groups_and_a_password_that_is_for_new_users() {
        let fixture = Fixture::new();
        fixture.write("/etc/passwd", PASSWD);
        fixture.converge(&listed_user()).await.unwrap();
        assert_eq!(fixture.programs.calls(), ["passwd --lock ops"]);
    }
}
