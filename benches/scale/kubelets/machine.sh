#!/bin/sh
# Usage: machine.sh DISK ADDRESS RUNC KUBELET_FLAG...
# The first process of one machine, in namespaces of its own. What is in DISK outlasts a power cut.
set -eu
disk=$1 address=$2 runc=$3
shift 3

# A kubelet would change the host's own kernel settings here, even from a user namespace.
for folder in /proc/sys/vm /proc/sys/kernel; do
  mount --bind "$folder" "$folder"
  mount -o remount,bind,ro "$folder"
  findmnt -no OPTIONS "$folder" | grep -q '^ro,'
done

mkdir -p "$disk/lib"
mount --bind "$disk/lib" /var/lib
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/log
mount --bind "$disk/machine-id" /etc/machine-id
mkdir -p /run/plugins /run/cni
mount --make-rshared /

until ip link show eth0 >/dev/null 2>&1; do sleep 0.1; done
ip link set lo up
ip address add "$address/24" dev eth0
ip link set eth0 up

# Only one group is mapped, so a container may name no other.
cat >"$disk/runc" <<END
#!/bin/sh
for word; do
  [ "\$last" != --bundle ] || sed -i -e 's/,"gid=5"//' -e 's/,"additionalGids":\[[0-9,]*\]//' "\$word/config.json"
  last=\$word
done
exec '$runc' "\$@"
END
chmod +x "$disk/runc"
echo '{"cniVersion": "0.4.0", "name": "none", "plugins": [{"type": "loopback"}]}' >/run/cni/none.conflist

cat >/run/containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:1"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
conf_dir = "/run/cni"
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = "$disk/runc" }
END
containerd --config /run/containerd.toml &
until ctr --namespace k8s.io images import --snapshotter native "$disk/../image.tar"; do sleep 0.5; done

cat >/run/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
volumePluginDir: /run/plugins
END
while :; do
  [ -e "$disk/kubelet-is-down" ] ||
    kubelet --config /run/kubelet.yaml --kubeconfig "$disk/../kubelet.kubeconfig" --node-ip "$address" "$@" || :
  sleep 1
done
