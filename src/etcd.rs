//! etcd's JSON gateway. Only the CLI comes here: the certificate can read and write all of the cluster's data.

use std::path::Path;
use std::time::Duration;

use futures::future::join_all;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use url::Url;

use crate::decide::Removal;
use crate::failure::{Failure, Kind, root_cause};
use crate::model::{Health, Member};
use crate::net::read_body;
use crate::text::{decode, excerpt, read_capped};

const TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const SIZE_LIMIT: usize = 1 << 20;

pub struct Etcd {
    endpoint: Url,
    http: reqwest::Client,
}

#[derive(Deserialize)]
struct MemberList {
    members: Vec<WireMember>,
}

#[derive(Deserialize)]
struct WireMember {
    /// A 64-bit number, in decimal.
    #[serde(rename = "ID")]
    id: String,
    #[serde(default)]
    name: String,
    #[serde(default, rename = "peerURLs")]
    peer_urls: Vec<String>,
    #[serde(default, rename = "clientURLs")]
    client_urls: Vec<String>,
    #[serde(default, rename = "isLearner")]
    is_learner: bool,
}

impl Etcd {
    pub fn open(endpoint: &str, ca: &Path, certificate: &Path, key: &Path) -> Result<Self, Failure> {
        let usage = |cause: &str, fix: &str| Failure::new(Kind::InvalidArgument, cause, fix);
        let endpoint =
            Url::parse(endpoint.trim()).ok().filter(|url| url.scheme() == "https" && url.username().is_empty());
        let endpoint = endpoint
            .ok_or_else(|| usage("--endpoint is not one https:// URL", "Give one such as https://127.0.0.1:2379"))?;
        let roots = reqwest::Certificate::from_pem_bundle(read_pem(ca, "--cacert")?.as_bytes())
            .ok()
            .filter(|roots| !roots.is_empty());
        let roots = roots.ok_or_else(|| usage("--cacert holds no PEM certificate", "Name etcd's ca.crt"))?;
        let unusable =
            |_| usage("--cert and --key are not a PEM certificate and its key", "Name healthcheck-client.crt and .key");
        let identity = format!("{}\n{}", read_pem(certificate, "--cert")?, read_pem(key, "--key")?);
        let http = reqwest::Client::builder()
            .tls_certs_only(roots)
            .identity(reqwest::Identity::from_pem(identity.as_bytes()).map_err(unusable)?)
            // A proxy's failure must not pass for a member's silence.
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT)
            .build()
            .map_err(unusable)?;
        Ok(Self { endpoint, http })
    }

    pub async fn members(&self) -> Result<Vec<Member>, Failure> {
        let list: MemberList = self.post("list", json!({})).await?;
        let members = list.members.into_iter().map(async |wire| {
            let id = wire.id.parse().map_err(|_| self.failure("list", "sent a member with no id"))?;
            let health = self.health(&wire).await;
            Ok(Member { id, name: wire.name, peer_urls: wire.peer_urls, is_learner: wire.is_learner, health })
        });
        join_all(members).await.into_iter().collect()
    }

    pub async fn remove(&self, removal: Removal) -> Result<(), Failure> {
        self.post::<IgnoredAny>("remove", json!({"ID": removal.member().to_string()})).await.map(drop)
    }

    /// Even a failed handshake shows that something is there, so silence is judged by bare connections.
    async fn health(&self, member: &WireMember) -> Health {
        let urls = |urls: &[String]| urls.iter().filter_map(|url| Url::parse(url).ok()).collect::<Vec<_>>();
        let (clients, peers) = (urls(&member.client_urls), urls(&member.peer_urls));
        if !join_all(clients.iter().chain(&peers).map(accepts_connections)).await.contains(&true) {
            return Health::Silent;
        }
        let ask = async |url: &Url| {
            let reply = match self.http.get(url.join("/health").ok()?).send().await {
                Ok(reply) => reply,
                Err(error) => return (!error.is_timeout()).then_some(false),
            };
            let body = read_body(http::Response::from(reply).into_body(), SIZE_LIMIT).await.unwrap_or_default();
            Some(serde_json::from_slice::<Value>(&body).is_ok_and(|body| body["health"] == "true"))
        };
        match join_all(clients.iter().map(ask)).await.into_iter().max().flatten() {
            Some(true) => Health::Healthy,
            Some(false) => Health::Unhealthy,
            None => Health::Frozen,
        }
    }

    async fn post<T: DeserializeOwned>(&self, verb: &str, body: Value) -> Result<T, Failure> {
        let mut url = self.endpoint.clone();
        url.set_path(&format!("/v3/cluster/member/{verb}"));
        let reply = self.http.post(url).body(body.to_string()).send().await;
        let reply =
            reply.map_err(|error| self.failure(verb, &format!("could not be reached ({})", root_cause(&error))))?;
        let (head, body) = http::Response::from(reply).into_parts();
        let body =
            read_body(body, SIZE_LIMIT).await.map_err(|_| self.failure(verb, "sent an answer that is cut off"))?;
        if !head.status.is_success() {
            let message = serde_json::from_slice::<Value>(&body).unwrap_or_default()["message"].to_string();
            return Err(self.failure(verb, &format!("answered {} ({})", head.status.as_u16(), excerpt(&message, 200))));
        }
        serde_json::from_slice(&body).map_err(|_| self.failure(verb, "sent an answer that is not etcd's"))
    }

    fn failure(&self, verb: &str, what: &str) -> Failure {
        let cause = format!("etcd at {}, asked to {verb} members, {what}", self.endpoint.authority());
        let fix = "Run this on a server whose etcd is up, and check --endpoint, --cacert, --cert and --key";
        Failure::new(Kind::EtcdUnavailable, cause, fix)
    }
}

async fn accepts_connections(url: &Url) -> bool {
    let connect = tokio::net::TcpStream::connect(url.authority());
    matches!(tokio::time::timeout(CONNECT_TIMEOUT, connect).await, Ok(Ok(_)))
}

fn read_pem(path: &Path, flag: &str) -> Result<String, Failure> {
    let bytes = std::fs::File::open(path).and_then(|file| read_capped(file, SIZE_LIMIT)).map_err(|error| {
        let cause = format!("{} could not be read ({})", path.display(), error.kind());
        Failure::new(Kind::InvalidArgument, cause, format!("Run this as root on a kubeadm server, or pass {flag}"))
    })?;
    Ok(decode(&bytes).unwrap_or_default())
}
