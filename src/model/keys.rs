//! Names that we store on Nodes or read from them. Later releases must keep reading these.

pub const SKIP: &str = "ec2-node-reaper/skip";
/// For an EC2 tag. An instance that shows its tags in its metadata cannot launch with a `/` in one.
pub const SKIP_TAG: &str = "ec2-node-reaper:skip";
pub const MISMATCH: &str = "ec2-node-reaper/mismatch";
pub const INSTANCE: &str = "ec2-node-reaper/instance";
pub const SYSTEM_UUID: &str = "ec2-node-reaper/system-uuid";
pub const OUR_ANNOTATIONS: [&str; 3] = [MISMATCH, INSTANCE, SYSTEM_UUID];
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
pub const OUR_TAINT_VALUE: &str = "ec2-node-reaper";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const CSI_NODE_IDS: &str = "csi.volume.kubernetes.io/nodeid";
pub const METRICS_NAMESPACE: &str = "Ec2NodeReaper";
/// Annotations of our Events.
pub const TRIGGER: &str = "ec2-node-reaper/trigger";
pub const FUNCTION: &str = "ec2-node-reaper/function";
pub const FUNCTION_REGION: &str = "ec2-node-reaper/region";
pub const OPERATOR: &str = "ec2-node-reaper/operator";
pub const OUTAGE: &str = "ec2-node-reaper/outage";
/// Tags of a drill's instance, and annotations of its Node. The first is also that Node's label.
pub const DRILL: &str = "ec2-node-reaper/drill";
pub const DRILL_FUNCTION: &str = "ec2-node-reaper/drill-function";
pub const DRILL_DEADLINE: &str = "ec2-node-reaper/drill-deadline";
