//! What the AWS CLI prints, cut down to what `setup` reads.

use std::net::{IpAddr, Ipv4Addr};

use serde::Deserialize;
use serde::de::IgnoredAny;

/// The error completes a sentence about the call that failed.
pub type Read<T> = Result<Vec<T>, String>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Ec2Instance {
    pub instance_id: String,
    pub private_ip_address: Option<Ipv4Addr>,
    pub vpc_id: String,
    pub subnet_id: String,
    pub security_groups: Vec<Group>,
    pub tags: Vec<Tag>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Group {
    pub group_id: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Tag {
    pub key: String,
    pub value: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct SecurityGroup {
    pub group_id: String,
    pub ip_permissions: Vec<Permission>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Permission {
    pub from_port: Option<i32>,
    pub to_port: Option<i32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Peering {
    pub accepter_vpc_info: Peer,
    pub requester_vpc_info: Peer,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Peer {
    pub vpc_id: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Subnet {
    pub subnet_id: String,
    pub vpc_id: String,
    pub availability_zone: String,
    pub available_ip_address_count: u32,
    pub ipv6_cidr_block_association_set: Vec<IgnoredAny>,
    pub outpost_arn: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct RouteTable {
    pub associations: Vec<Association>,
    pub routes: Vec<Route>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Association {
    pub main: bool,
    pub subnet_id: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Route {
    pub destination_cidr_block: String,
    pub destination_ipv6_cidr_block: String,
    pub state: String,
    pub gateway_id: String,
    pub nat_gateway_id: String,
    pub egress_only_internet_gateway_id: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NatGateway {
    pub nat_gateway_id: String,
    pub state: String,
    pub connectivity_type: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Endpoint {
    pub service_name: String,
    pub state: String,
    pub private_dns_enabled: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct LoadBalancer {
    #[serde(rename = "DNSName")]
    pub dns_name: String,
    pub security_groups: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Stack {
    pub stack_status: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Parameter {
    pub parameter_key: String,
    pub parameter_value: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Secret {
    pub tags: Vec<Tag>,
    pub deleted_date: Option<IgnoredAny>,
}

impl Ec2Instance {
    pub fn is_at(&self, address: IpAddr) -> bool {
        self.private_ip_address.is_some_and(|own| address == own)
    }
}

impl Stack {
    /// One in review is empty, and shows no parameters.
    pub fn is_foreign(&self) -> bool {
        let is_ours = self.parameters.iter().any(|it| it.parameter_key == "KubeconfigParameter");
        !is_ours && self.stack_status != "REVIEW_IN_PROGRESS"
    }

    /// Its first deploy failed or never began, so it has made nothing and holds no settings.
    pub fn never_deployed(&self) -> bool {
        self.stack_status.starts_with("ROLLBACK_") || self.stack_status == "REVIEW_IN_PROGRESS"
    }
}
