//! A throwaway certificate authority, and the API server's keys.

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

use super::Scratch;

pub fn authority() -> CertificateParams {
    let mut ca = CertificateParams::default();
    ca.distinguished_name.push(DnType::CommonName, "test-cluster-ca");
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca
}

/// Writes ca.crt, ca.key, server.crt, server.key, sa.key and sa.pub. Returns the CA's PEM.
pub fn write_keys(scratch: &Scratch) -> String {
    let (ca_key, server_key, account_key) = [(); 3].map(|()| KeyPair::generate().unwrap()).into();
    let ca = authority();
    let ca_pem = ca.self_signed(&ca_key).unwrap().pem();
    // No "localhost": tests use that as an address which the certificate lacks.
    let server =
        CertificateParams::new(["127.0.0.1", "kubernetes", "kubernetes.default.svc"].map(String::from)).unwrap();
    let server_pem = server.signed_by(&server_key, &Issuer::from_params(&ca, &ca_key)).unwrap().pem();
    for (name, pem) in [
        ("ca.crt", ca_pem.clone()),
        ("ca.key", ca_key.serialize_pem()),
        ("server.crt", server_pem),
        ("server.key", server_key.serialize_pem()),
        ("sa.key", account_key.serialize_pem()),
        ("sa.pub", account_key.public_key_pem()),
    ] {
        scratch.write(name, pem);
    }
    ca_pem
}
