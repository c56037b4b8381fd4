"""A gateway that ends TLS with a certificate of its own, as Rancher and Teleport do."""

import base64
import contextlib
import datetime
import json
import select
import socket
import socketserver
import ssl
import threading

from cluster import SERVER
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def self_signed(path):
    """Writes the key and the certificate, and returns the certificate."""
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    name, now = x509.Name.from_rfc4514_string("CN=gateway"), datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + 300 * day)
    names = x509.SubjectAlternativeName([x509.DNSName("localhost")])
    certificate = builder.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(pem)
    form = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    path.write_bytes(key.private_bytes(pem, *form) + certificate)
    return certificate


@contextlib.contextmanager
def gateway(cluster, folder):
    """Yields the path of an admin's kubeconfig that goes through it."""
    certificate = self_signed(folder / "gateway.pem")
    front = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    front.load_cert_chain(folder / "gateway.pem")
    back = ssl.create_default_context(cafile=cluster.certificate)
    back.verify_flags = ssl.VERIFY_DEFAULT

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                contextlib.suppress(OSError),
                front.wrap_socket(self.request, server_side=True) as client,
                socket.create_connection((SERVER, cluster.port)) as plain,
                back.wrap_socket(plain, server_hostname=SERVER) as server,
            ):
                other = {client: server, server: client}
                client.settimeout(0.05)
                server.settimeout(0.05)
                while True:
                    for end in select.select(list(other), [], [])[0]:
                        with contextlib.suppress(TimeoutError):
                            if not (data := end.recv(65536)):
                                return
                            other[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        kubeconfig = json.loads(cluster.kubeconfig_for("admin-token"))
        kubeconfig["clusters"][0]["cluster"] = {
            "server": f"https://localhost:{relay.server_address[1]}",
            "certificate-authority-data": base64.b64encode(certificate).decode(),
        }
        (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
        try:
            yield folder / "kubeconfig"
        finally:
            relay.shutdown()
