//! Each command: call the operation, print its result, and return the exit code.

mod arm;
pub mod maintenance;
mod rescue;

use std::time::Duration;

use serde_json::{Value, json};

use super::args::joining::Token;
use super::args::{Command, Config, Internal, parse_url};
use super::output::{print, print_error, print_whole};
use super::printer::Printer;
use super::{manual, report};
use crate::cloud::azure::acr_credentials;
use crate::cloud::boot::PlatformOptions;
use crate::command;
use crate::command::CommandError;
use crate::command::boot::Booted;
use crate::command::certs;
use crate::command::joining::{join, token};
use crate::command::load::{Inputs, Planned, Purpose, load_from};
use crate::command::session::Session;
use crate::component::pki::front_proxy::AgreementMode;
use crate::engine::Observer;
use crate::error::exit::ExitCode;
use crate::error::{Error, exit};
use crate::plans::node::SubPlan;
use crate::retry::reporter::Event;
use crate::spec::Edition;
use crate::spec::catalogue::Components;
use crate::spec::{ImageBase, Version, catalogue, schema, yaml};
use crate::sys::root::Root;

/// How long a command that changes nothing waits for a metadata server.
const METADATA_DEADLINE: Duration = Duration::from_secs(30);

/// How long a boot may spend on finishing a change that was cut short, before it undoes it.
const RESUME_DEADLINE: Duration = Duration::from_secs(30 * 60);

/// How long a scheduled snapshot may take, with its hook.
const SNAPSHOT_DEADLINE: Duration = Duration::from_secs(30 * 60);

/// Runs a command, and returns its exit code.
pub async fn run(command: Command, printer: &Printer) -> Result<u8, CommandError> {
    match command {
        Command::Validate(input) => validate(input.into(), printer).await?,
        Command::Render { input, out } => {
            let planned = plan_for_blank_vm(input.into(), printer).await?;
            let rendering = command::inspect::render::render(&planned, &out)?;
            printer.warnings(&rendering.warnings);
            printer.result(&rendering, report::rendering);
        }
        Command::Config(action) => config(action, printer).await?,
        Command::Components { version, image_base, azure_stack, defaults } => {
            components(&version, image_base, azure_stack, defaults, printer)?;
        }
        Command::Plan(run) => {
            let (inputs, options) = run.split();
            let preview = command::apply::preview(inputs, options, printer.quiet_progress()).await?;
            let listing = preview.user_data.as_ref().map(listing_text).transpose()?;
            let listing = listing.map(|text| format!("{}\n\n", text.trim_end())).unwrap_or_default();
            printer.result(&preview, |preview| listing + &report::preview(&preview.record));
            return Ok(printer.verdict(&preview.record));
        }
        Command::Apply(run) => {
            let (inputs, options) = run.split();
            let record = command::apply::apply(inputs, options, printer.live_progress()).await?;
            return Ok(printer.finish_run(&record));
        }
        Command::Join(join) => {
            let (request, inputs, options) = join.split()?;
            let record = Box::pin(join::join(request, inputs, options, printer.live_progress())).await?;
            return Ok(printer.finish_run(&record));
        }
        Command::Token(action) => tokens(action, printer).await?,
        Command::Maintenance(command) => {
            return match rescue::run(&command, printer) {
                Some(on_tree) => on_tree,
                None => maintenance::run(command, printer).await,
            };
        }
        Command::Watch { interval } => match command::watch::watch(interval.0, &print_error).await? {},
        Command::Bake(request) => {
            let baked = command::bake::bake(request.into(), printer.live_progress()).await?;
            printer.result(&baked, report::baked);
        }
        Command::Fetch { urls, digest, out, deadline, stall_timeout } => {
            let mut mirrors = Vec::new();
            for (index, url) in urls.iter().enumerate() {
                mirrors.push(parse_url(url, &format!("URL {}", index + 1))?);
            }
            let request =
                command::fetch::Request { mirrors, digest, out, deadline: deadline.0, stall_timeout: stall_timeout.0 };
            fetch(request, printer).await?;
        }
        Command::Boot { stage, seed, wire_server, imds, deadline, failed_scripts } => {
            let platform = PlatformOptions { seed, wire_server, imds };
            return boot(&command::boot::Request { stage, platform, deadline: deadline.0, failed_scripts }, printer)
                .await;
        }
        Command::Status { wait, timings } => {
            let status =
                if wait { command::inspect::status::at_the_end().await? } else { command::inspect::status::now()? };
            printer.result(&status, |status| report::status(status, timings));
            if wait {
                return Ok(status.exit_code());
            }
        }
        Command::Explain { code } => explain(code.as_deref(), printer)?,
        Command::Arm(action) => return arm::run(action, printer),
        Command::Internal(action) => return internal(action, printer).await,
    }
    Ok(ExitCode::Success as u8)
}

async fn validate(inputs: Inputs, printer: &Printer) -> Result<(), CommandError> {
    let planned = plan_for_blank_vm(inputs, printer).await?;
    let spec = match &planned {
        Planned::Node(loaded) => Some(&loaded.node.spec),
        Planned::UserData { .. } => None,
    };
    printer.warnings(&planned.warnings());
    let document = json!({"valid": true, "errors": [], "warnings": planned.problems().warnings});
    printer.result(&document, |_| report::valid(spec));
    Ok(())
}

async fn config(action: Config, printer: &Printer) -> Result<(), CommandError> {
    match action {
        Config::Show(input) => show(input.into(), printer).await?,
        Config::Init(request) => {
            let cluster = command::init::init(&request.into())?;
            printer.warnings(&cluster.warnings);
            printer.result(&cluster, report::new_cluster);
        }
        Config::Update(request) => {
            let update = command::init::update::update(&request.into())?;
            printer.warnings(&update.warnings);
            printer.result(&update, report::update);
        }
        Config::Schema => print_whole(&format!("{:#}\n", schema::schema()))?,
    }
    Ok(())
}

/// What user data asks for, as YAML.
fn listing_text(listing: &Value) -> Result<String, Error> {
    yaml::write_compact(&json!({"userData": listing}))
}

async fn show(inputs: Inputs, printer: &Printer) -> Result<(), CommandError> {
    let planned = plan_for_blank_vm(inputs, printer).await?;
    printer.warnings(&planned.warnings());
    let (shown, text) = match &planned {
        Planned::UserData { listing, .. } => (json!({"userData": listing}), listing_text(listing)?),
        Planned::Node(loaded) => {
            let shown = loaded.shown();
            let mut text = yaml::write(&shown)?;
            // The result must still be a config, so the rest of the user data can only be a comment.
            if let Some(listing) = &loaded.user_data {
                text.extend(listing_text(listing)?.lines().map(|line| format!("# {line}\n")));
                if printer.is_json() {
                    printer.warnings(&[
                        "this is only the node's config; `plan` also lists the rest of the user data".into()
                    ]);
                }
            }
            (shown, text)
        }
    };
    printer.result(&shown, |_| text);
    Ok(())
}

async fn tokens(action: Token, printer: &Printer) -> Result<(), CommandError> {
    let session = &mut Session::read_only(maintenance::QUESTION_DEADLINE, printer.quiet_progress())?;
    match action {
        Token::Create { ttl, description, print_join_command } => {
            let lifetime = if ttl.is_zero() { None } else { Some(ttl) };
            let request = token::Request { lifetime, description, needs_join_command: print_join_command };
            printer.result(&token::create(session, request).await?, |created| match &created.join_command {
                Some(command) if print_join_command => command.clone(),
                _ => created.token.clone(),
            });
        }
        Token::List => printer.result(&token::list(session).await?, |listed| report::tokens(listed)),
        Token::Delete { tokens } => {
            let ids = token::delete(session, &tokens).await?;
            printer.result(&json!({"deleted": ids}), |_| format!("Deleted {}.", ids.join(", ")));
        }
    }
    Ok(())
}

fn components(
    version: &Version,
    base: ImageBase,
    is_azure_stack: bool,
    edition: Edition,
    printer: &Printer,
) -> Result<(), Error> {
    let oldest = *catalogue::MINORS.start();
    if version.major != 1 || version.minor < oldest {
        let error = Error::input(format!("Kubernetes {version} is not in nodeboot's catalogue of versions"));
        return Err(error.remedy(format!("Use 1.{oldest} or a later minor version.")));
    }
    printer.warnings(catalogue::beyond(version).as_slice());
    printer.result(&Components::new(version, base, is_azure_stack, edition), report::components);
    Ok(())
}

async fn fetch(request: command::fetch::Request, printer: &Printer) -> Result<(), CommandError> {
    let progress = printer.plain_progress();
    let report = move |event: &Event| match event {
        Event::Waiting(error) => progress.waiting("fetch", &error.cause),
        Event::Progress(text) | Event::Warning(text) => progress.waiting("fetch", text),
    };
    let fetched = command::fetch::fetch(request, report).await?;
    printer.result(&fetched, |fetched| format!("{} has the digest {}", fetched.path.display(), fetched.digest));
    Ok(())
}

/// The record also holds this boot's other stages, which do not decide the exit code.
async fn boot(request: &command::boot::Request, printer: &Printer) -> Result<u8, CommandError> {
    let Booted { record, was_signalled, message } = command::boot::run(request, printer.live_progress()).await?;
    if let Some(message) = &message {
        print_error(message);
    }
    printer.result(&record, report::boot);
    if was_signalled {
        return Ok(ExitCode::Interrupted as u8);
    }
    let mut own = record.stages.iter().filter(|(stage, _)| request.stage.is_none_or(|asked| asked == **stage));
    let has_failed = own.any(|(_, outcome)| !outcome.errors.is_empty());
    Ok(if has_failed { ExitCode::File } else { ExitCode::Success } as u8)
}

fn explain(code: Option<&str>, printer: &Printer) -> Result<(), Error> {
    let Some(code) = code else {
        printer.result(&exit::EXPLANATIONS, |all| report::exit_codes(all));
        return Ok(());
    };
    let Some(explanation) = exit::explain(code) else {
        return Err(Error::input(format!("{code} is not a known exit code"))
            .remedy("Run `nodeboot explain` to list the exit codes."));
    };
    printer.result(&explanation, report::explanation);
    Ok(())
}

async fn internal(action: Internal, printer: &Printer) -> Result<u8, CommandError> {
    match action {
        Internal::AcrCredentials { azure_json } => {
            print(&acr_credentials::respond(std::io::stdin(), &azure_json)?.to_string());
        }
        Internal::Addons => command::apply::sub_plan(SubPlan::Addons, printer.live_progress()).await?,
        Internal::Firewall => command::watch::set_firewall_rules(&print_error).await?,
        Internal::FrontProxy { replace } => {
            let mode = if replace { AgreementMode::Replace } else { AgreementMode::Follow };
            command::apply::sub_plan(SubPlan::FrontProxy(mode), printer.live_progress()).await?;
        }
        Internal::Manual { directory } => manual::write(&directory)?,
        Internal::Renew => {
            let mut session = Session::read_only(certs::scheduled::TURN, printer.plain_progress())?;
            Box::pin(certs::scheduled::renew(&mut session)).await?;
        }
        Internal::Snapshot => {
            let mut session = Session::read_only(SNAPSHOT_DEADLINE, printer.plain_progress())?;
            command::etcd::scheduled::snapshot(&mut session).await?;
        }
        Internal::Resume => {
            let run =
                command::change::resume(&mut Session::begin(RESUME_DEADLINE, printer.live_progress()).await?).await?;
            if let Some(run) = run {
                return Ok(printer.finish_run(&run));
            }
        }
    }
    Ok(ExitCode::Success as u8)
}

/// Nothing is contacted but a metadata server that the input names.
async fn plan_for_blank_vm(mut inputs: Inputs, printer: &Printer) -> Result<Planned, CommandError> {
    if inputs.kube_env.is_some() {
        let mut session = Session::read_only(METADATA_DEADLINE, printer.plain_progress())?;
        inputs = session.run_with_deadline("kube-env", async |reporter| inputs.gathered(reporter).await).await?;
    }
    load_from(&Root::system(), &inputs, Purpose::BlankVm)
}
