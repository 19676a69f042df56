//! The checks of `doctor --probe`, which share one pod.

use std::io::ErrorKind::ConnectionRefused;
use std::net::IpAddr;

use async_trait::async_trait;
use tokio::net::TcpStream;

use super::network::Origin;
use super::pod::ProbePod;
use super::services;
use crate::component::check::{Check, CheckContext, Finding, Layer, NotRun, Outcome};
use crate::error::{Result, ResultExt};
use crate::facts;

const SUBJECT: &str = "a new pod";
/// A port on which the pod does not listen, so that its kernel answers.
const CLOSED_PORT: u16 = 9;

/// What the one pod has shown.
#[derive(Clone)]
struct Outcomes {
    sandbox: Outcome,
    api_service: Outcome,
    dns: Outcome,
}

impl Outcomes {
    fn without_network(sandbox: Outcome) -> Self {
        let rest = Err(sandbox.clone().err().unwrap_or(NotRun::Unable("the probe pod has no network".into())));
        Self { sandbox, api_service: rest.clone(), dns: rest }
    }

    async fn of(cx: &CheckContext) -> Self {
        let probe = async {
            let pod = match ProbePod::place(cx).await {
                Ok(pod) => pod,
                Err(reason) => return Self::without_network(Err(reason)),
            };
            let outcomes = Self::from_within(cx, &pod).await;
            pod.remove().await;
            outcomes
        };
        cx.shared.get(probe).await
    }

    async fn from_within(cx: &CheckContext, pod: &ProbePod<'_>) -> Self {
        let origin = match pod.started().await {
            Ok(Some(namespace)) => Origin::Pod(cx.root.join(namespace)),
            Ok(None) => {
                return Self::without_network(Err(NotRun::Unable(
                    "the probe pod is running, but its network namespace cannot be entered".into(),
                )));
            }
            Err(error) => {
                let fault = Finding::fault(Layer::Cluster, SUBJECT, error.cause)
                    .symptom("look for the cause in journalctl -u kubelet");
                return Self::without_network(Ok(vec![fault.evidence(error.evidence)]));
            }
        };
        let (sandbox, api_service, dns) =
            tokio::join!(addressed(&origin), services::api_service(cx, &origin), services::cluster_dns(cx, &origin));
        Self { sandbox, api_service, dns }
    }
}

async fn knock(address: IpAddr) -> Result<()> {
    match TcpStream::connect((address, CLOSED_PORT)).await {
        Err(error) if error.kind() == ConnectionRefused => Ok(()),
        connected => connected.map(drop).with_context(|| address),
    }
}

/// Whether the pod has an address at which the host reaches it, as the kubelet's probes must.
async fn addressed(pod: &Origin) -> Outcome {
    let is_global =
        |address: &IpAddr| !address.is_loopback() && !matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local());
    let addresses = pod.request(async { Ok(facts::addresses()) }).await?;
    let Some(address) = addresses.into_iter().map(|(_, address)| address).find(is_global) else {
        return Ok(vec![
            Finding::fault(Layer::Cluster, SUBJECT, "gets no IP address")
                .symptom("check the address ranges in the CNI config's ipam section"),
        ]);
    };
    // A new port of a bridge may lose its first packets.
    let mut result = Origin::Host.request(knock(address)).await;
    if result.is_err() {
        result = Origin::Host.request(knock(address)).await;
    }
    let Err(error) = result else { return Ok(Vec::new()) };
    let fault = Finding::fault(
        Layer::Cluster,
        SUBJECT,
        format!("gets the address {address}, but its own node cannot reach it there"),
    );
    Ok(vec![
        fault
            .symptom(format!(
                "check the route with ip route get {address}, and look for rules that drop the traffic in iptables \
                 -S INPUT and iptables -S OUTPUT"
            ))
            .evidence(Some(error.cause)),
    ])
}

/// Check `probe.sandbox`: With `--probe`: a new pod that does not start, or gets no IP address that its node can reach.
pub struct SandboxStarts;

#[async_trait]
impl Check for SandboxStarts {
    fn id(&self) -> &'static str {
        "probe.sandbox"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        Outcomes::of(cx).await.sandbox
    }
}

/// Check `probe.api-service`: With `--probe`: a pod that cannot reach the API server through its Service.
pub struct ReachesApiService;

#[async_trait]
impl Check for ReachesApiService {
    fn id(&self) -> &'static str {
        "probe.api-service"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        Outcomes::of(cx).await.api_service
    }
}

/// Check `probe.dns`: With `--probe`: a pod that cannot resolve the name of the API server's Service.
pub struct ResolvesNames;

#[async_trait]
impl Check for ResolvesNames {
    fn id(&self) -> &'static str {
        "probe.dns"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        Outcomes::of(cx).await.dns
    }
}
