//! EC2 over real HTTP, for what moto cannot do: faults, latency and thousands of instances.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{Reply, Request, Server};

#[derive(Clone, Debug)]
pub struct Ec2Call {
    pub request: Request,
    pub parameters: BTreeMap<String, String>,
    /// From `InstanceId.N`.
    pub named: Vec<String>,
    /// The values of all filters.
    pub filtered: Vec<String>,
}

const ACCOUNT: &str = "123456789012";
const VPC: &str = "vpc-0a1b2c3d";

impl Ec2Call {
    pub fn action(&self) -> &str {
        self.parameters.get("Action").map_or("", String::as_str)
    }

    pub fn is_by_address(&self) -> bool {
        self.parameters.values().any(|value| value == "private-ip-address")
    }

    pub fn is_for(&self, region: &str) -> bool {
        self.request.header("authorization").contains(&format!("/{region}/"))
    }
}

/// Returns `None` to let the call be answered truthfully.
type Hook = dyn Fn(&Ec2Call) -> Option<Reply> + Send + Sync;

#[derive(Default)]
struct Listing {
    state: String,
    /// Further elements of the instance, as XML.
    more: String,
    stop_reason: String,
}

#[derive(Default)]
struct State {
    instances: BTreeMap<String, Listing>,
    by_address: BTreeMap<String, Vec<String>>,
    calls: Vec<Ec2Call>,
    hook: Option<Arc<Hook>>,
    pages_before_filtering: bool,
}

pub struct FakeEc2 {
    pub server: Server,
    state: Arc<Mutex<State>>,
}

impl FakeEc2 {
    pub fn start() -> Self {
        let state: Arc<Mutex<State>> = Arc::default();
        let shared = state.clone();
        let server = Server::start(move |request| {
            let call = parse(request);
            let hook = {
                let mut state = shared.lock().unwrap();
                state.calls.push(call.clone());
                state.hook.clone()
            };
            hook.and_then(|hook| hook(&call)).unwrap_or_else(|| {
                let state = &mut *shared.lock().unwrap();
                match call.action() {
                    "StopInstances" => stop(&call, state),
                    "DescribeSubnets" => subnets(&call, ACCOUNT),
                    "DescribeNetworkInterfaces" => interfaces(&[]),
                    _ => answer(&call, state),
                }
            })
        });
        Self { server, state }
    }

    pub fn set(&self, id: &str, state: &str) {
        self.state.lock().unwrap().instances.entry(id.into()).or_default().state = state.into();
    }

    /// Adds elements, such as `<launchTime>`, to what is listed for an instance.
    pub fn describe(&self, id: &str, xml: &str) {
        self.state.lock().unwrap().instances.get_mut(id).unwrap().more.push_str(xml);
    }

    pub fn explain_stop(&self, id: &str, code: &str) {
        self.state.lock().unwrap().instances.get_mut(id).unwrap().stop_reason = stop_reason(code);
    }

    /// Gives an instance its primary address, until it is terminated.
    pub fn place(&self, id: &str, address: &str) {
        self.place_in(id, address, VPC);
    }

    pub fn place_in(&self, id: &str, address: &str, vpc: &str) {
        if !self.state.lock().unwrap().by_address.get(address).is_some_and(|ids| ids.iter().any(|known| known == id)) {
            self.describe(id, &format!("<privateIpAddress>{address}</privateIpAddress><vpcId>{vpc}</vpcId>"));
            self.state.lock().unwrap().by_address.entry(address.into()).or_default().push(id.into());
        }
    }

    /// A page then holds only the matches among the account's next `MaxResults` instances.
    pub fn page_before_filtering(&self) {
        self.state.lock().unwrap().pages_before_filtering = true;
    }

    pub fn hook(&self, hook: impl Fn(&Ec2Call) -> Option<Reply> + Send + Sync + 'static) {
        self.state.lock().unwrap().hook = Some(Arc::new(hook));
    }

    /// The calls since the last call of this.
    pub fn take_calls(&self) -> Vec<Ec2Call> {
        std::mem::take(&mut self.state.lock().unwrap().calls)
    }
}

fn parse(request: &Request) -> Ec2Call {
    let parameters: BTreeMap<String, String> =
        url::form_urlencoded::parse(request.body.as_bytes()).into_owned().collect();
    let values = |part: &str| {
        parameters.iter().filter(|(name, _)| name.contains(part)).map(|(_, value)| value.clone()).collect()
    };
    Ec2Call { request: request.clone(), named: values("InstanceId."), filtered: values(".Value."), parameters }
}

fn stop(call: &Ec2Call, state: &mut State) -> Reply {
    let listing = state.instances.get_mut(&call.named[0]).unwrap();
    (listing.state, listing.stop_reason) = ("stopped".into(), stop_reason("Client.UserInitiatedShutdown"));
    Reply::new(200, "<StopInstancesResponse/>")
}

/// Each VPC has 10.0.0.0/8.
pub fn subnets(call: &Ec2Call, owner: &str) -> Reply {
    let item =
        |vpc| format!("<item><vpcId>{vpc}</vpcId><ownerId>{owner}</ownerId><cidrBlock>10.0.0.0/8</cidrBlock></item>");
    let items: String = call.filtered.iter().map(item).collect();
    Reply::new(200, format!("<DescribeSubnetsResponse><subnetSet>{items}</subnetSet></DescribeSubnetsResponse>"))
}

/// Each address with its owner.
pub fn interfaces(held: &[(&str, &str)]) -> Reply {
    let item = |(address, owner): &(&str, &str)| {
        format!(
            "<item><vpcId>{VPC}</vpcId><ownerId>{owner}</ownerId><privateIpAddress>{address}</privateIpAddress></item>"
        )
    };
    let (root, items) = ("DescribeNetworkInterfacesResponse", held.iter().map(item).collect::<String>());
    Reply::new(200, format!("<{root}><networkInterfaceSet>{items}</networkInterfaceSet></{root}>"))
}

fn stop_reason(code: &str) -> String {
    format!("<stateReason><code>{code}</code></stateReason>")
}

fn answer(call: &Ec2Call, State { instances, by_address, pages_before_filtering, .. }: &State) -> Reply {
    if call.filtered.len() > 200 {
        return ec2_error(400, "FilterLimitExceeded");
    }
    if !call.named.is_empty() && call.parameters.contains_key("MaxResults") {
        return ec2_error(400, "InvalidParameterCombination");
    }
    if call.named.iter().any(|id| !instances.contains_key(id)) {
        return ec2_error(400, "InvalidInstanceID.NotFound");
    }
    let holders = call.filtered.iter().filter_map(|address| by_address.get(address)).flatten();
    let ids = call.named.iter().chain(&call.filtered).chain(holders.filter(|id| instances[*id].state != "terminated"));
    let listed =
        ids.filter_map(|id| instances.get(id).map(|it| (id.as_str(), &*it.state, it.more.clone() + &it.stop_reason)));
    let number = |name: &str| call.parameters.get(name).map(|text| text.parse::<usize>().unwrap());
    let Some(size) = number("MaxResults").filter(|_| *pages_before_filtering) else {
        return Reply::new(200, page(listed, ""));
    };
    let first = number("NextToken").unwrap_or_default();
    let on_the_page: Vec<_> = instances.keys().skip(first).take(size).map(String::as_str).collect();
    let next_token = if first + size < instances.len() { (first + size).to_string() } else { String::new() };
    Reply::new(200, page(listed.filter(|(id, ..)| on_the_page.contains(id)), &next_token))
}

pub fn ec2_error(status: u16, code: &str) -> Reply {
    Reply::new(
        status,
        format!(
            "<Response><Errors><Error><Code>{code}</Code><Message>m</Message></Error></Errors><RequestID>r</RequestID></Response>"
        ),
    )
}

pub fn ec2_page(instances: &[(&str, &str)], next_token: &str) -> String {
    page(instances.iter().map(|(id, state)| (*id, *state, String::new())), next_token)
}

pub fn running_at(addresses: &[&str]) -> Reply {
    let at = |address| format!("<privateIpAddress>{address}</privateIpAddress>");
    Reply::new(200, page(addresses.iter().map(|address| ("i-0000000000000aaaa", "running", at(address))), ""))
}

/// Tags bring each instance to about 5 KB, as on EC2, and look like the XML of a terminated one.
fn page<'a>(instances: impl Iterator<Item = (&'a str, &'a str, String)>, next_token: &str) -> String {
    let decoy = "&lt;instanceState&gt;&lt;name&gt;terminated&lt;/name&gt;&lt;/instanceState&gt;";
    let tags = format!("<item><key>instanceState</key><value>{decoy}</value></item>").repeat(36);
    let item = |(id, state, more)| {
        let code = if state == "terminated" { 48 } else { 16 };
        format!(
            "<item><ownerId>{ACCOUNT}</ownerId><instancesSet><item><tagSet>{tags}</tagSet><instanceId>{id}</instanceId>\
             <instanceState><code>{code}</code><name>{state}</name></instanceState>\
             <placement><availabilityZone>us-east-1a</availabilityZone></placement>{more}</item></instancesSet></item>"
        )
    };
    let token = if next_token.is_empty() { String::new() } else { format!("<nextToken>{next_token}</nextToken>") };
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<DescribeInstancesResponse xmlns=\"http://ec2.amazonaws.com/doc/2016-11-15/\">\
         <requestId>r</requestId><reservationSet>{}</reservationSet>{token}</DescribeInstancesResponse>",
        instances.map(item).collect::<String>()
    )
}
