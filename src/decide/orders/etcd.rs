//! May this etcd member be removed? etcd itself guards only its quorum, and would remove a live one.

use std::net::Ipv4Addr;

use crate::model::{Details, Health, Member, Node};

/// Leave to remove one member. Like a warrant, it can be made only here.
#[derive(Debug, PartialEq)]
pub struct Removal(u64);

impl Removal {
    pub fn member(&self) -> u64 {
        self.0
    }
}

/// All that was seen in one survey.
pub struct EtcdFacts {
    pub members: Vec<Member>,
    pub nodes: Vec<Node>,
    /// The instances, other than terminated ones, that hold any member's peer address.
    pub holders: Vec<Details>,
}

impl EtcdFacts {
    pub fn node_of(&self, member: &Member) -> Option<&Node> {
        let is_its =
            |node: &&Node| node.name == member.name || node.addresses.iter().any(|address| is_at(member, *address));
        self.nodes.iter().find(is_its)
    }

    pub fn instance_of(&self, member: &Member) -> Option<&Details> {
        self.holders.iter().find(|holder| holder.address.is_some_and(|address| is_at(member, address)))
    }

    /// Or else why not.
    pub fn removal(&self, member: &Member) -> Result<Removal, String> {
        let refuse = |why: &str| Err(why.into());
        let voters = || self.members.iter().filter(|member| !member.is_learner);
        let healthy = || voters().filter(|member| member.health == Health::Healthy);
        if member.health != Health::Silent {
            return refuse("it answers");
        }
        if member.is_learner {
            return refuse("it is a learner, so a join may be under way");
        }
        if member.name.is_empty() {
            return refuse("it has not started yet, so a join may be under way");
        }
        if member.peer_addresses().is_none() {
            return refuse("its peer URL has no IPv4 address to look up in EC2");
        }
        if let Some(node) = self.node_of(member) {
            return Err(format!("it has the Node {}", node.name));
        }
        if let Some(holder) = self.instance_of(member) {
            return Err(format!("instance {} holds its address, and is {}", holder.instance.id, holder.state));
        }
        // The removal itself needs a majority of today's voters, which is then one of the rest too.
        if 2 * healthy().count() <= voters().count() {
            return Err(format!(
                "only {} of {} voters are healthy, which is no quorum",
                healthy().count(),
                voters().count()
            ));
        }
        match healthy().find(|other| self.instance_of(other).is_none()) {
            Some(other) => Err(format!(
                "EC2 shows no instance for the healthy member {} either; check --profile, --region and --vpc",
                other.name
            )),
            None => Ok(Removal(member.id)),
        }
    }
}

fn is_at(member: &Member, address: Ipv4Addr) -> bool {
    member.peer_addresses().is_some_and(|addresses| addresses.contains(&address))
}
