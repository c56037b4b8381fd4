//! When the cluster credential expires, where it says so.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use kube::config::AuthInfo;
use secrecy::ExposeSecret;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::time::Time;

use super::certificates::client_chain;

const LONGEST_WARNING: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Validity {
    pub until: Timestamp,
    since: Option<Timestamp>,
    /// It is the cluster's certificate authority that ends first.
    pub is_of_the_authority: bool,
}

impl Validity {
    /// In the last third of its life, and for 30 days at most.
    pub fn ends_soon(&self, now: Timestamp) -> bool {
        let third = self.since.map_or(LONGEST_WARNING, |since| self.until.duration_since(since) / 3);
        self.until.duration_since(now) < third.min(LONGEST_WARNING)
    }
}

pub fn credential_validity(user: &AuthInfo) -> Option<Validity> {
    let token = user.token.as_ref().and_then(|token| token_validity(token.expose_secret()));
    token.into_iter().chain(certificate_validity(user)).min()
}

/// The `exp` and `iat` claims of a JWT.
pub fn token_validity(token: &str) -> Option<Validity> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: serde_json::Value = serde_json::from_slice(&claims).ok()?;
    let time = |claim: &str| Timestamp::from_second(claims[claim].as_i64()?).ok();
    Some(Validity { until: time("exp")?, since: time("iat"), is_of_the_authority: false })
}

/// k3s writes the issuer's certificate after the client's; the first to end counts.
fn certificate_validity(user: &AuthInfo) -> Option<Validity> {
    client_chain(user)?.iter().filter_map(validity_of).min()
}

fn validity_of(certificate: &Certificate) -> Option<Validity> {
    let time = |time: Time| Timestamp::from_second(time.to_unix_duration().as_secs().try_into().ok()?).ok();
    let span = certificate.tbs_certificate().validity();
    Some(Validity { until: time(span.not_after)?, since: time(span.not_before), is_of_the_authority: false })
}

/// One that ends soon, and has no successor of the same name in the bundle.
pub fn ending_authority(config: &kube::Config, now: Timestamp) -> Option<Validity> {
    let mut latest = BTreeMap::new();
    for certificate in config.root_cert.iter().flatten().filter_map(|der| Certificate::from_der(der).ok()) {
        let known = latest.entry(certificate.tbs_certificate().subject().to_string()).or_insert(None);
        *known = validity_of(&certificate).max(*known);
    }
    let ending = latest.into_values().flatten().filter(|it| now < it.until && it.ends_soon(now)).min()?;
    Some(Validity { is_of_the_authority: true, ..ending })
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    fn certificate_expiry(data: &str) -> Option<Timestamp> {
        let user = AuthInfo { client_certificate_data: Some(data.into()), ..AuthInfo::default() };
        credential_validity(&user).map(|validity| validity.until)
    }

    #[test]
    fn the_warning_scales_with_the_credentials_life() {
        let (until, hours) = (crate::fixtures::NOW, SignedDuration::from_hours);
        for (life, warning) in [(Some(24), 8), (Some(8760), 720), (None, 720)] {
            let validity = Validity { until, since: life.map(|life| until - hours(life)), is_of_the_authority: false };
            assert!(!validity.ends_soon(until - hours(warning)), "{life:?}");
            assert!(validity.ends_soon(until - hours(warning - 1)), "{life:?}");
        }
    }

    #[test]
    fn an_authority_that_ends_next_month_counts_unless_it_has_a_successor() {
        let until = |month| {
            let mut params = rcgen::CertificateParams::default();
            params.not_after = rcgen::date_time_ymd(2027, month, 1);
            params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().der().to_vec()
        };
        let mut config = kube::Config::new("https://api".parse().unwrap());
        for (months, expected) in [(&[2][..], "2027-02-01T00:00:00Z".parse().ok()), (&[2, 12], None), (&[12], None)] {
            config.root_cert = Some(months.iter().copied().map(until).collect());
            assert_eq!(ending_authority(&config, crate::fixtures::NOW).map(|it| it.until), expected, "{months:?}");
        }
    }

    #[test]
    fn a_jwt_has_an_expiry_and_other_tokens_have_none() {
        let claims = BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1800000000}"#);
        assert_eq!(token_validity(&format!("h.{claims}.s")).unwrap().until, crate::fixtures::NOW);
        assert_eq!(token_validity("abcdef.0123456789abcdef"), None);
    }

    #[test]
    fn a_chain_expires_with_its_first_certificate_to_end() {
        let until = |year| {
            let mut params = rcgen::CertificateParams::default();
            params.not_after = rcgen::date_time_ymd(year, 1, 1);
            params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem()
        };
        let chain = BASE64_STANDARD.encode(until(2031) + &until(2040));
        assert_eq!(certificate_expiry(&chain), "2031-01-01T00:00:00Z".parse().ok());
        for junk in ["", "\n", "x", "-----BEGIN CERTIFICATE-----"] {
            assert_eq!(certificate_expiry(&BASE64_STANDARD.encode(junk)), None);
        }
    }
}
