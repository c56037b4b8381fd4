//! `kubeconfig`: the reaper's own kubeconfig, made with an admin's rights.

use jiff::{SignedDuration, Timestamp};
use url::Url;

use super::credential::{self, Anchor, certificate_lacks, issue_token, require_verified};
use crate::cli::args::KubeconfigOptions;
use crate::cli::command::{Exit, deadline};
use crate::cli::terminal;
use crate::clients::Clients;
use crate::failure::{Failure, Kind};
use crate::kubernetes::token_validity;
use crate::settings::{any_duration, is_loopback};
use crate::shell::kubectl;
use crate::text::span;

const SHORTEST_TOKEN: SignedDuration = SignedDuration::from_mins(10);

pub async fn run(clients: &Clients, options: &KubeconfigOptions, is_dry_run: bool) -> Result<Exit, Failure> {
    let usage = |cause: &str, fix: &str| Failure::new(Kind::InvalidArgument, cause, fix);
    let wanted = any_duration(options.duration.trim())
        .filter(|duration| *duration >= SHORTEST_TOKEN)
        .ok_or_else(|| usage("--duration is not valid", "Give 10m or more, in hours or minutes, such as 2160h"))?;
    let (api, deadline) = (clients.cluster().api, deadline(&clients.settings));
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
    require_verified(&admin)?;
    if is_dry_run {
        terminal::note(&format!(
            "Dry run: a token for {} would be issued, in a kubeconfig for {server}.",
            span(wanted)
        ));
        return Ok(Exit::Success);
    }

    let anchor = options.name.as_deref().map(str::trim).map(Anchor::new);
    let token = issue_token(&api, wanted, anchor.as_ref(), deadline).await?;
    let tls_server_name = options.tls_server_name.as_ref().or(admin.config.tls_server_name.as_ref());
    terminal::print(&credential::kubeconfig(&server, admin.authority(), tls_server_name, &token))?;
    let expected = tls_server_name.map(String::as_str).or(server.host_str()).unwrap_or_default();
    if certificate_lacks(&admin, expected, deadline).await {
        terminal::note(&format!(
            "Warning: the certificate of {} lacks the name {expected}. Unless the function's server shows another, add --tls-server-name kubernetes.",
            admin.server()
        ));
    }
    if let Some(anchor) = anchor {
        let revoke = anchor.revoke_others().iter().fold(kubectl(""), |command, word| command.value(word));
        terminal::note(&format!("Once it is stored, end the older tokens of this name with `{revoke}`."));
    }
    if let Some(expiry) = token_validity(&token).map(|validity| validity.until) {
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
