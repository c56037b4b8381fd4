//! A member of etcd.

use std::net::Ipv4Addr;

use url::{Host, Url};

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub id: u64,
    /// Empty until it has started.
    pub name: String,
    pub peer_urls: Vec<String>,
    pub is_learner: bool,
    pub health: Health,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Health {
    Healthy,
    Unhealthy,
    /// Something takes connections at one of its addresses, and says nothing.
    Frozen,
    Silent,
}

impl Member {
    /// `None` unless it has peer URLs, and each names an IPv4 address.
    pub fn peer_addresses(&self) -> Option<Vec<Ipv4Addr>> {
        let address = |url: &String| match Url::parse(url).ok()?.host()? {
            Host::Ipv4(address) => Some(address),
            _ => None,
        };
        self.peer_urls.iter().map(address).collect::<Option<Vec<_>>>().filter(|addresses| !addresses.is_empty())
    }
}
