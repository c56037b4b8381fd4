"""Print a client certificate and key as a distribution writes them: k3s|kubeadm CA_CERT CA_KEY."""

from __future__ import annotations

import base64
import datetime
import sys
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa


def main(distribution: str, ca_path: str, ca_key_path: str) -> None:
    ca_pem = Path(ca_path).read_bytes()
    ca_key = serialization.load_pem_private_key(Path(ca_key_path).read_bytes(), None)
    assert isinstance(ca_key, ec.EllipticCurvePrivateKey)
    k3s = distribution == "k3s"
    key = ec.generate_private_key(ec.SECP256R1()) if k3s else rsa.generate_private_key(65537, 2048)
    now = datetime.datetime.now(datetime.timezone.utc)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string("CN=reaper,O=ec2-node-reaper"))
        .issuer_name(x509.load_pem_x509_certificate(ca_pem).subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(hours=1))
        .not_valid_after(now + datetime.timedelta(days=10, minutes=30))
        .add_extension(x509.ExtendedKeyUsage([x509.OID_CLIENT_AUTH]), critical=False)
        .sign(ca_key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    # k3s appends the issuer. Neither writes PKCS #8.
    chain = certificate.public_bytes(pem) + (ca_pem if k3s else b"")
    key_pem = key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    print("client-certificate-data:", base64.b64encode(chain).decode())
    print("    client-key-data:", base64.b64encode(key_pem).decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
