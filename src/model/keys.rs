//! Names that we store on Nodes or read from them. Later releases must keep reading these.

pub const SKIP: &str = "ec2-node-reaper/skip";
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
