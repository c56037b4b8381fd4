//! Which URL serves a service in a region.

use url::Url;

use super::AwsConfig;
use super::service::Service;
use crate::model::Region;
use crate::settings::api::is_loopback;

impl AwsConfig {
    pub(super) fn has_a_loopback_endpoint(&self) -> bool {
        self.endpoint_overrides.values().any(is_loopback)
    }

    /// `None` for another partition than ours: our credentials are no good there, and must not travel.
    pub(super) fn endpoint(&self, service: Service, region: &Region) -> Option<Url> {
        let partition = region.partition();
        if partition != self.region.partition() {
            return None;
        }
        if let Some(url) = self.endpoint_overrides.get(&service) {
            return Some(url.clone());
        }
        let secrets = service == Service::SecretsManager;
        let plain_host_is_fips = partition.name == "aws-us-gov"
            && match service {
                Service::SecretsManager | Service::Lambda | Service::Kms => false,
                Service::Events | Service::Monitoring => true,
                Service::Ec2 | Service::Logs | Service::Sns | Service::Ssm | Service::Sts => !self.dual_stack,
            };
        let plain_host_is_dual_stack =
            secrets && (matches!(partition.name, "aws" | "aws-us-gov") || (partition.name == "aws-cn" && !self.fips));
        let fips = if self.fips && !plain_host_is_fips { "-fips" } else { "" };
        let suffix =
            if self.dual_stack && !plain_host_is_dual_stack { partition.dual_stack_suffix } else { partition.suffix };
        Url::parse(&format!("https://{}{fips}.{region}.{suffix}/", service.name())).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Service::*;
    use super::*;
    use crate::fixtures::{region, seeded};
    use crate::model::Placement;

    fn host(service: Service, name: &str, pairs: &[(&str, &str)]) -> String {
        let config = AwsConfig::for_test(&[&[("AWS_REGION", name)], pairs].concat()).unwrap();
        config.endpoint(service, &region(name)).unwrap().authority().into()
    }

    #[test]
    fn every_partition_has_its_suffixes() {
        for (region, suffix, dual_stack) in [
            ("mx-central-1", "amazonaws.com", "api.aws"),
            ("us-gov-west-1", "amazonaws.com", "api.aws"),
            ("cn-north-1", "amazonaws.com.cn", "api.amazonwebservices.com.cn"),
            ("eusc-de-east-1", "amazonaws.eu", "api.amazonwebservices.eu"),
            ("us-iso-east-1", "c2s.ic.gov", "api.aws.ic.gov"),
            ("us-isob-east-1", "sc2s.sgov.gov", "api.aws.scloud"),
            ("eu-isoe-west-1", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"),
            ("us-isof-south-1", "csp.hci.ic.gov", "api.aws.hci.ic.gov"),
        ] {
            assert_eq!(host(Ec2, region, &[]), format!("ec2.{region}.{suffix}"));
            assert_eq!(
                host(Ec2, region, &[("AWS_USE_DUALSTACK_ENDPOINT", "true")]),
                format!("ec2.{region}.{dual_stack}")
            );
        }
    }

    #[test]
    fn fips_and_dual_stack_have_their_exceptions() {
        let (fips, dual) = (("AWS_USE_FIPS_ENDPOINT", "true"), ("AWS_USE_DUALSTACK_ENDPOINT", "true"));
        assert_eq!(host(Ec2, "us-east-1", &[fips]), "ec2-fips.us-east-1.amazonaws.com");
        assert_eq!(host(Ssm, "us-gov-west-1", &[fips]), "ssm.us-gov-west-1.amazonaws.com");
        assert_eq!(host(Ec2, "us-gov-west-1", &[fips, dual]), "ec2-fips.us-gov-west-1.api.aws");
        assert_eq!(host(SecretsManager, "us-gov-west-1", &[fips]), "secretsmanager-fips.us-gov-west-1.amazonaws.com");
        assert_eq!(host(SecretsManager, "eu-west-1", &[dual]), "secretsmanager.eu-west-1.amazonaws.com");
        assert_eq!(host(SecretsManager, "cn-north-1", &[dual]), "secretsmanager.cn-north-1.amazonaws.com.cn");
    }

    #[test]
    fn a_service_override_beats_the_common_one_unless_both_are_ignored() {
        let mut pairs =
            vec![("AWS_ENDPOINT_URL", "http://localhost:1"), ("AWS_ENDPOINT_URL_SSM", "http://localhost:2")];
        assert_eq!(host(Ec2, "us-east-1", &pairs), "localhost:1");
        assert_eq!(host(Ssm, "us-east-1", &pairs), "localhost:2");
        pairs.push(("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "TRUE"));
        assert_eq!(host(Ssm, "us-east-1", &pairs), "ssm.us-east-1.amazonaws.com");
    }

    #[test]
    fn credentials_never_go_to_another_partition() {
        assert_eq!(AwsConfig::for_test(&[]).unwrap().endpoint(Ec2, &region("cn-north-1")), None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_provider_id_steers_a_request_outside_ec2(zone in "(us|cn|s3|us-iso|x\\.y)?[-.@]?(east|[a-z.@:#?%\\\\]{0,6})-?[0-9]{0,2}[a-z.@:#?%\\\\-]{0,8}") {
            let config = AwsConfig::for_test(&[]).unwrap();
            let instance = Placement::parse(&format!("aws:///{zone}/i-0a1b2c3d")).unwrap().locate(Some(&config.region)).unwrap();
            if let Some(url) = config.endpoint(Ec2, &instance.region) {
                let label = url.as_str().strip_prefix("https://ec2.").unwrap().strip_suffix(".amazonaws.com/").unwrap();
                prop_assert!(label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-') && !label.starts_with("s3"));
            }
        }
    }
}
