"""STS's token issuer on loopback: PORT CERTIFICATE KEY [HOST]. A POST of claims returns a JWT."""

from __future__ import annotations

import base64
import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

KEY = rsa.generate_private_key(65537, 2048)
HEADER = {"alg": "RS256", "kid": "only"}


def encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = f"https://{self.headers['Host']}"
        modulus = encoded(KEY.public_key().public_numbers().n.to_bytes(256, "big"))
        key = {**HEADER, "kty": "RSA", "use": "sig", "n": modulus, "e": "AQAB"}
        self.answer(json.dumps({"issuer": url, "jwks_uri": f"{url}/keys", "keys": [key]}))

    def do_POST(self) -> None:
        claims = self.rfile.read(int(self.headers["Content-Length"]))
        signed = f"{encoded(json.dumps(HEADER).encode())}.{encoded(claims)}"
        signature = KEY.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        self.answer(json.dumps(f"{signed}.{encoded(signature)}"))

    def answer(self, body: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


def main(port: str, certificate: str, key: str, host: str = "127.0.0.1") -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ThreadingHTTPServer((host, int(port)), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
