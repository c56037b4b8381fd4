//! The `REAPER_API_*` settings: where the API server is, and how to know it.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use url::{Host, Url};
use x509_cert::Certificate;

use crate::model::Tag;

pub const MOST_SERVERS: usize = 9;

/// Each part that is set replaces that of a kubeconfig.
#[derive(Clone, Debug, Default)]
pub struct ApiAddress {
    pub servers: Vec<Url>,
    /// Base64 of PEM, as in a kubeconfig.
    pub authority: Option<String>,
    pub tls_name: Option<String>,
    /// Where to look once none of `servers` answers.
    pub search: Option<ServerSearch>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServerSearch {
    pub filter: ServerFilter,
    pub vpcs: Vec<String>,
}

/// What the servers' instances have in common.
#[derive(Clone, Debug, PartialEq)]
pub enum ServerFilter {
    Tag { key: String, value: String },
    Group(String),
}

impl ServerFilter {
    /// A security group can hold every worker too.
    pub const MOST_CANDIDATES: usize = 32;

    pub fn parse(text: &str) -> Option<Self> {
        let (kind, rest) = text.split_once(':')?;
        match kind.trim().to_ascii_lowercase().as_str() {
            "tag" => Tag::parse(rest.trim()).and_then(|Tag { key, value }| Some(Self::Tag { key, value: value? })),
            "group" => Some(rest.trim().to_ascii_lowercase()).filter(|id| is_an_id("sg-", id)).map(Self::Group),
            _ => None,
        }
    }
}

impl std::fmt::Display for ServerFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Tag { key, value } => write!(f, "tag:{key}={value}"),
            Self::Group(id) => write!(f, "group:{id}"),
        }
    }
}

impl ApiAddress {
    /// The listed addresses, unless their replacements can be found.
    pub fn fixed_servers(&self) -> Vec<IpAddr> {
        self.servers.iter().filter_map(address_in).filter(|_| self.search.is_none()).collect()
    }
}

/// `None` for a host name.
pub fn address_in(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

/// Of one of EC2's resources.
pub fn is_an_id(prefix: &str, text: &str) -> bool {
    let digits = text.strip_prefix(prefix).unwrap_or_default();
    matches!(digits.len(), 8 | 17) && digits.bytes().all(|b| b.is_ascii_hexdigit())
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        None => false,
    }
}

/// A credential may be sent there, and the address itself holds none.
pub fn is_usable_server(url: &Url) -> bool {
    let private = url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
    private && url.username().is_empty() && url.password().is_none() && url.query().is_none()
}

pub fn servers(text: &str) -> Option<Vec<Url>> {
    let mut servers = Vec::new();
    for word in text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()) {
        let url = Url::parse(word).ok().filter(is_usable_server)?;
        servers.extend(Some(url).filter(|url| !servers.contains(url)));
    }
    (1..=MOST_SERVERS).contains(&servers.len()).then_some(servers)
}

pub fn authority(text: &str) -> Option<String> {
    let pem = match text.contains("-----") {
        true => text.trim_start_matches('\u{feff}').into(),
        false => BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok()?,
    };
    // The parser panics on empty input.
    let pem = Some(pem.trim_ascii()).filter(|pem| pem.starts_with(b"-----BEGIN CERTIFICATE-----"))?;
    Certificate::load_pem_chain(pem).ok().filter(|chain| !chain.is_empty()).map(|_| BASE64_STANDARD.encode(pem))
}

pub fn tls_name(text: &str) -> Option<String> {
    rustls::pki_types::ServerName::try_from(text).is_ok().then(|| text.into())
}

/// No wildcard, since it also stands in the role's policy.
pub fn audience(text: &str) -> Option<String> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/_.:-".contains(c));
    (is_plain && (1..=256).contains(&text.len())).then(|| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_authority_is_the_same_as_pem_or_as_its_base64() {
        let pem = rcgen::generate_simple_self_signed(["ca".into()]).unwrap().cert.pem();
        let (clean, encoded) = (authority(&pem), BASE64_STANDARD.encode(&pem));
        assert!(clean.is_some());
        for form in [format!("\u{feff}{pem}"), format!("{}\r\n{}", &encoded[..76], &encoded[76..]), encoded] {
            assert_eq!(authority(&form), clean);
        }
        assert!(authority(&pem.replace('\n', "\r\n")).is_some());
        for junk in ["", "ca.crt", "-----BEGIN CERTIFICATE-----", &pem[..200], "IA=="] {
            assert_eq!(authority(junk), None, "{junk}");
        }
    }

    #[test]
    fn one_bad_server_spoils_the_list() {
        assert_eq!(servers("https://a:6443, https://[fd00::1]:6443,https://a:6443,").unwrap().len(), 2);
        for text in [",", "https://a,10.0.0.1:6443", "https://a,http://b", "https://me:secret@a"] {
            assert_eq!(servers(text), None, "{text}");
        }
    }
}
