//! `kubeconfig`: the reaper's own kubeconfig, made with an admin's rights.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::core::params::PostParams;
use serde_json::json;
use url::Url;
use x509_cert::der::pem::{LineEnding, encode_string};

use super::args::KubeconfigOptions;
use super::command::{Exit, deadline};
use super::terminal;
use crate::failure::{Failure, Kind};
use crate::kubernetes::{COMPONENT, Call, Recourse, collection, is_loopback, to_json, token_expiry};
use crate::settings::any_duration;
use crate::setup::Setup;
use crate::text::span;

const SHORTEST_TOKEN: SignedDuration = SignedDuration::from_mins(10);

pub async fn run(setup: &Setup, options: &KubeconfigOptions) -> Result<Exit, Failure> {
    let usage = |cause: &str, fix: &str| Failure::new(Kind::InvalidArgument, cause, fix);
    let wanted = any_duration(options.duration.trim())
        .filter(|duration| *duration >= SHORTEST_TOKEN)
        .ok_or_else(|| usage("--duration is not valid", "Give 10m or more, in hours or minutes, such as 2160h"))?;
    let (api, deadline) = (setup.cluster().api, deadline(&setup.settings));
    let admin = api.connection(deadline).await?;
    let server = Url::parse(&options.server.clone().unwrap_or_else(|| admin.config.cluster_url.to_string())).ok();
    let server = server
        .filter(|url| url.scheme() == "https" && url.username().is_empty())
        .ok_or_else(|| usage("The server's address is not an https:// URL", "Pass --server https://HOST:PORT"))?;
    if options.server.is_none() && is_loopback(&server) {
        let cause = format!("This context's server is {}, which a Lambda cannot reach", admin.server());
        return Err(usage(
            &cause,
            "Pass --server https://HOST:PORT, with an address that the function's subnets can reach",
        ));
    }
    if admin.config.accept_invalid_certs {
        return Err(usage(
            "This context skips TLS verification, so it has no certificate authority to pass on",
            "Use a context that has one",
        ));
    }

    let spec = TokenRequestSpec { expiration_seconds: Some(wanted.as_secs()), ..Default::default() };
    let request = Call::about(COMPONENT, "issue a token", |name| {
        let body = to_json(&TokenRequest { spec, ..Default::default() })?;
        collection::<ServiceAccount>(Some("kube-system")).create_subresource(
            "token",
            name,
            &PostParams::default(),
            body,
        )
    });
    let issued: TokenRequest =
        api.call(&request, deadline).await.map_err(|error| match (error.recourse, error.failure.kind) {
            (Recourse::NotFound, _) => Failure::new(
                Kind::KubernetesForbidden,
                "The ServiceAccount kube-system/ec2-node-reaper does not exist",
                "Run `kubectl apply -f infra/` first",
            ),
            (_, kind @ Kind::KubernetesForbidden) => Failure::new(
                kind,
                "This context may not issue tokens for kube-system/ec2-node-reaper",
                "Use an admin's context",
            ),
            _ => error.failure,
        })?;
    let token = issued.status.map(|status| status.token).filter(|token| !token.is_empty()).ok_or_else(|| {
        Failure::new(
            Kind::KubernetesBadReply,
            "Kubernetes issued no token",
            "Check the API server's --service-account-signing-key-file",
        )
    })?;

    let tls_server_name = options.tls_server_name.as_ref().or(admin.config.tls_server_name.as_ref());
    terminal::print_as_it_is(&render(&server, admin.config.root_cert.as_deref(), tls_server_name, &token))?;
    if let Some(expiry) = token_expiry(&token) {
        let life = expiry.duration_since(Timestamp::now()) + SignedDuration::from_secs(30);
        let shortened = if life < wanted / 100 * 99 { " The API server shortened it." } else { "" };
        let life = span(SignedDuration::from_mins(life.as_mins()));
        terminal::note(&format!(
            "The token lasts {life}, until {}.{shortened} Store a new one before then.",
            expiry.strftime("%Y-%m-%d %H:%M UTC")
        ));
    }
    Ok(Exit::Success)
}

/// Values are quoted as JSON strings, which YAML reads unchanged.
fn render(server: &Url, authorities: Option<&[Vec<u8>]>, tls_server_name: Option<&String>, token: &str) -> String {
    let pem = |certificates: &[Vec<u8>]| -> String {
        certificates.iter().filter_map(|der| encode_string("CERTIFICATE", LineEnding::LF, der).ok()).collect()
    };
    let fields = [
        ("server", Some(server.as_str().trim_end_matches('/').to_string())),
        ("tls-server-name", tls_server_name.cloned()),
        ("certificate-authority-data", authorities.map(|certificates| BASE64_STANDARD.encode(pem(certificates)))),
    ];
    let cluster: String =
        fields.into_iter().filter_map(|(name, value)| Some(format!("    {name}: {}\n", json!(value?)))).collect();
    let token = json!(token);
    format!(
        "\
apiVersion: v1
kind: Config
current-context: {COMPONENT}
contexts:
- name: {COMPONENT}
  context:
    cluster: cluster
    user: {COMPONENT}
clusters:
- name: cluster
  cluster:
{cluster}users:
- name: {COMPONENT}
  user:
    token: {token}
"
    )
}
