#!/bin/sh
# Usage: prepare.sh FOLDER BUSYBOX
# In the benchmark's own namespaces: the machines' network, and their one image, which holds only busybox.
set -eu
cd "$1"

ip link set lo up
ip link add machines type bridge
ip address add 10.0.0.1/24 dev machines
ip link set machines up

mkdir -p image/root/bin
cp "$2" image/root/bin/busybox
for name in sh sleep usleep; do ln -s busybox "image/root/bin/$name"; done
tar -C image/root -cf image/layer.tar bin
cat >image/config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "86400"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <image/layer.tar | cut -d' ' -f1)"]}}
END
echo '[{"Config": "config.json", "RepoTags": ["localhost/busybox:1"], "Layers": ["layer.tar"]}]' >image/manifest.json
tar -C image -cf image.tar manifest.json config.json layer.tar
