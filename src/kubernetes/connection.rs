//! One kubeconfig, opened: its client, its credential, and what must stay out of messages.

use std::panic;
use std::rc::Rc;

use jiff::Timestamp;
use secrecy::ExposeSecret;

use super::certificates::client_flaw;
use super::exec_plugin::EksCluster;
use super::expiry::credential_expiry;
use super::usable::invalid;
use crate::aws::{Aws, eks_token};
use crate::failure::Failure;

pub struct Connection {
    pub context: String,
    pub config: kube::Config,
    pub(super) client: kube::Client,
    pub(super) eks: Option<(EksCluster, Rc<Aws>)>,
    /// An exec plugin gives a new credential whenever one is needed.
    pub(super) renews_itself: bool,
}

impl Connection {
    pub(super) fn open(
        context: String,
        config: kube::Config,
        eks: Option<(EksCluster, Rc<Aws>)>,
    ) -> Result<Self, Failure> {
        // kube's messages can quote a key.
        let client = build_client(&config)?.map_err(|error| match error {
            kube::Error::Auth(_) => {
                invalid("has a token that cannot be used", "Check that it is whole and on one line")
            }
            kube::Error::RustlsTls(_) | kube::Error::InferKubeconfig(_) => client_flaw(&config.auth_info)
                .unwrap_or_else(|| {
                    invalid(
                        "has a certificate, key or tls-server-name that cannot be used",
                        "Check that each is whole, and that the key belongs to the certificate",
                    )
                }),
            _ => invalid(
                "asks for a proxy or an option that is not supported",
                "Use an http:// or https:// proxy, or none",
            ),
        })?;
        Ok(Self { context, config, client, eks, renews_itself: false })
    }

    /// The same credential with no pooled connections.
    pub(super) fn reopen(&self) -> Result<Self, Failure> {
        Ok(Self {
            renews_itself: self.renews_itself,
            ..Self::open(self.context.clone(), self.config.clone(), self.eks.clone())?
        })
    }

    /// Host and port.
    pub fn server(&self) -> &str {
        self.config.cluster_url.authority().map_or("", http::uri::Authority::as_str)
    }

    pub fn expiry(&self) -> Option<Timestamp> {
        credential_expiry(&self.config.auth_info).filter(|_| !self.renews_itself)
    }

    /// Minted for each request, so that it cannot expire in a frozen process.
    pub(super) fn minted_token(&self) -> Result<Option<String>, Failure> {
        let Some((cluster, aws)) = &self.eks else { return Ok(None) };
        let token = eks_token(&aws.config, &cluster.name, cluster.region.as_ref(), Timestamp::now());
        token.map(Some).ok_or_else(|| {
            invalid("asks for an EKS token in another partition", "Correct the --region in its exec arguments")
        })
    }

    /// A server, or a proxy before it, may echo our credential.
    pub(super) fn redact(&self, message: &str) -> String {
        let user = &self.config.auth_info;
        let known = [&user.token, &user.password].into_iter().flatten().map(ExposeSecret::expose_secret);
        let message = known
            .filter(|secret| !secret.is_empty())
            .fold(message.to_string(), |message, secret| message.replace(secret, "[redacted]"));
        let words = message
            .split(' ')
            .map(|word| if word.len() > 300 || word.contains("k8s-aws-v1.") { "[redacted]" } else { word });
        words.collect::<Vec<_>>().join(" ")
    }
}

/// kube panics on an auth-provider's token that cannot go in a header, and lets nobody see it first.
fn build_client(config: &kube::Config) -> Result<kube::Result<kube::Client>, Failure> {
    let build = || kube::Client::try_from(config.clone());
    if config.auth_info.auth_provider.is_none() {
        return Ok(build());
    }
    let report_panic = panic::take_hook();
    panic::set_hook(Box::new(|_| ()));
    let built = panic::catch_unwind(panic::AssertUnwindSafe(build));
    panic::set_hook(report_panic);
    built.map_err(|_| {
        invalid(
            "has an auth-provider that gave a token that cannot be used",
            "Check that the token is on one line, with no line break at its end",
        )
    })
}
