"""A stock k3s cluster: a real etcd and kube-apiserver, with Nodes that name no instance."""

import base64
import contextlib
import datetime
import json
import subprocess

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from harness import background, free_port, tool_folder, wait_until

# A loopback address that a VPC in moto can also give to an instance.
SERVER = "127.0.0.10"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Cluster(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.tools, self.port = folder, tool_folder("kubernetes"), free_port()
        self.kubeconfig, self.certificate = folder / "kubeconfig", folder / "apiserver.crt"
        self.etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        flags = [f"--data-dir={folder}/etcd", f"--listen-peer-urls={peer}"]
        flags += [f"--{kind}-client-urls={self.etcd}" for kind in ["listen", "advertise"]]
        self.enter_context(background([self.tools / "etcd", *flags], {}, **QUIET))
        form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        key = ec.generate_private_key(ec.SECP256R1())
        (folder / "sa.key").write_bytes(key.private_bytes(*form, serialization.NoEncryption()))
        (folder / "tokens.csv").write_text("admin-token,admin,admin,system:masters\n")
        self.server = self.enter_context(contextlib.ExitStack())

    def start_server(self, *flags):
        """Also restarts it."""
        self.server.close()
        folder = self.folder
        command = f"""--etcd-servers={self.etcd} --cert-dir={folder} --bind-address={SERVER}
            --advertise-address={SERVER} --secure-port={self.port} --endpoint-reconciler-type=none
            --authorization-mode=RBAC --anonymous-auth=false --token-auth-file={folder}/tokens.csv
            --service-account-issuer=https://kubernetes --service-account-key-file={folder}/sa.key
            --service-account-signing-key-file={folder}/sa.key"""
        command = [self.tools / "kube-apiserver", *command.split(), *flags]
        self.server.enter_context(background(command, {}, **QUIET))
        wait_until((folder / "apiserver.key").exists, "the server's certificate")
        self.kubeconfig.write_text(self.kubeconfig_for("admin-token"))
        for path in ["/readyz", "/api/v1/namespaces/kube-node-lease"]:
            wait_until(lambda path=path: self.run("get", "--raw", path).returncode == 0, path)

    def publish_authority(self):
        """As the controller manager would."""
        source = f"--from-file=ca.crt={self.certificate}"
        words = ["create", "configmap", "kube-root-ca.crt", "--namespace=kube-system", source]
        self.run(*words).check_returncode()

    def kubeconfig_for(self, token):
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        cluster = {
            "server": f"https://{SERVER}:{self.port}",
            "certificate-authority-data": authority,
        }
        return json.dumps(
            {
                "current-context": "default",
                "contexts": [{"name": "default", "context": {"cluster": "c", "user": "u"}}],
                "clusters": [{"name": "c", "cluster": cluster}],
                "users": [{"name": "u", "user": {"token": token}}],
            }
        )

    def run(self, *words, text=None):
        command = [self.tools / "kubectl", f"--kubeconfig={self.kubeconfig}", *words]
        env = {"HOME": str(self.folder)}
        return subprocess.run(command, input=text, env=env, capture_output=True, text=True)

    def accepts(self, token):
        return self.run("get", "--raw", "/api/v1/nodes", f"--token={token}").returncode == 0

    def add_node(self, name, address, ready="True", labels=None):
        now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        status = {
            "addresses": [{"type": "InternalIP", "address": address}],
            "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": now}],
            "nodeInfo": {"kubeletVersion": "v1.34.3+k3s1", "systemUUID": name},
        }
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}}
        node |= {"spec": {"providerID": f"k3s://{name}"}, "status": status}
        lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
        lease["metadata"] = {"name": name, "namespace": "kube-node-lease"}
        lease["spec"] = {"renewTime": now.replace("Z", ".000000Z")}
        self.run("create", "-f-", text=json.dumps(node) + json.dumps(lease)).check_returncode()
