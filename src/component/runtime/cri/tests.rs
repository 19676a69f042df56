use http::{HeaderMap, Response};
use tempfile::TempDir;
use tokio::net::UnixListener;

use super::messages::{Condition, Conditions, StatusReply};
use super::*;

/// A runtime that answers `method` with `reply`, and has no other.
fn runtime(method: &'static str, reply: StatusReply) -> (Cri, TempDir) {
    let directory = tempfile::tempdir().unwrap();
    let socket = directory.path().join("cri.sock");
    let listener = UnixListener::bind(&socket).unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let mut connection = h2::server::handshake(stream).await.unwrap();
            while let Some(Ok((request, mut respond))) = connection.accept().await {
                if request.uri().path() == method {
                    let mut sending = respond.send_response(Response::new(()), false).unwrap();
                    sending.send_data(grpc::frame(&reply), false).unwrap();
                    sending.send_trailers(HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())])).unwrap();
                } else {
                    let refusal = Response::builder().header("grpc-status", 12).header("grpc-message", "no%20service");
                    respond.send_response(refusal.body(()).unwrap(), true).unwrap();
                }
            }
        }
    });
    (Cri(socket), directory)
}

fn status(runtime: bool, network: bool) -> StatusReply {
    let condition = |name: &str, holds| Condition { name: name.into(), holds, message: "it is broken".into() };
    let conditions = vec![condition("RuntimeReady", runtime), condition("NetworkReady", network)];
    StatusReply { status: Some(Conditions { conditions }), ..StatusReply::default() }
}

#[tokio::test]
async fn an_old_containerd_is_asked_in_the_version_that_it_has() {
    let (cri, _directory) = runtime("/runtime.v1alpha2.RuntimeService/Status", status(true, false));
    assert_eq!(cri.status().await.unwrap().as_deref(), Some("it is broken"));
}

#[tokio::test]
async fn a_runtime_that_says_it_is_not_ready_is_not() {
    let (cri, _directory) = runtime("/runtime.v1.RuntimeService/Status", status(false, true));
    assert_eq!(cri.status().await.unwrap_err().cause, "the runtime is not ready: it is broken");
}

#[tokio::test]
async fn a_missing_plugin_is_told_from_a_missing_runtime() {
    let (cri, directory) = runtime("/containerd.services.version.v1.Version/Version", status(true, true));
    let error = cri.status().await.unwrap_err();
    assert_eq!(Refusal::of(&error), Some(Refusal::NoCri));
    assert!(error.cause.ends_with("no service"), "{error}");
    let nowhere = Cri(directory.path().join("other.sock"));
    assert_eq!(Refusal::of(&nowhere.status().await.unwrap_err()), Some(Refusal::NotListening));
}
