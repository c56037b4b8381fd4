//! Which instance is this Node?

use std::collections::BTreeMap;

use super::{Instance, InstanceId, Region, keys};

const CSI_NODE_IDS: &str = "csi.volume.kubernetes.io/nodeid";
const EBS_DRIVER: &str = "ebs.csi.aws.com";

#[derive(Clone, Debug, PartialEq)]
pub enum Identity {
    Known {
        instance: Instance,
        source: Source,
        region_guessed: bool,
    },
    /// A stock k3s, RKE2 or kubeadm Node that is not identified, or adoption is off.
    Adoptable,
    /// Fargate, another cloud, a hybrid Node: never ours.
    Foreign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Source {
    #[strum(to_string = "its providerID")]
    ProviderId,
    #[strum(to_string = "our annotation")]
    Annotation,
    #[strum(to_string = "the EBS CSI driver's annotation")]
    CsiAnnotation,
    #[strum(to_string = "its name")]
    Name,
}

/// An instance as a providerID or our annotation names it.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub id: InstanceId,
    /// A zone or a region, if a usable one was named.
    zone: Option<String>,
}

impl Placement {
    pub fn parse(provider_id: &str) -> Option<Self> {
        let (zone, id) = match provider_id.strip_prefix("aws://") {
            None => ("", provider_id),
            Some(path) => path
                .strip_prefix('/')
                .unwrap_or(path)
                .split_once('/')
                .unwrap_or_else(|| ("", path.trim_start_matches('/'))),
        };
        let zone = zone.to_ascii_lowercase();
        let zone = Region::of_zone(&zone).map(|_| zone);
        Some(Self { id: InstanceId::parse(id)?, zone })
    }

    /// The providerID form, which is also the value of our `instance` annotation.
    pub fn format(instance: &Instance) -> String {
        format!("aws:///{}/{}", instance.zone.as_deref().unwrap_or_default(), instance.id)
    }

    /// Falls back on `region` when no zone was named.
    pub fn locate(self, region: Option<&Region>) -> Option<Instance> {
        let named = self.zone.as_deref().and_then(Region::of_zone);
        Some(Instance { region: named.or_else(|| region.cloned())?, zone: self.zone, id: self.id })
    }
}

/// What a Node says about itself.
pub struct Clues<'a> {
    pub name: &'a str,
    pub provider_id: &'a str,
    pub annotations: &'a BTreeMap<String, String>,
    pub system_uuid: &'a str,
    pub region_label: Option<&'a Region>,
}

impl Identity {
    pub fn of(clues: &Clues, adopt: bool, home: Option<&Region>) -> Self {
        let stock = clues.provider_id.is_empty()
            || ["k3s://", "rke2://"].iter().any(|scheme| clues.provider_id.starts_with(scheme));
        let named = match stock {
            true if adopt => adopted_placement(clues),
            true => None,
            false => Placement::parse(clues.provider_id).map(|found| (found, Source::ProviderId)),
        };
        let known = named.and_then(|(placement, source)| {
            let region_guessed = placement.zone.is_none() && clues.region_label.is_none();
            let instance = placement.locate(clues.region_label.or(home))?;
            Some(Self::Known { instance, source, region_guessed })
        });
        known.unwrap_or(if stock { Self::Adoptable } else { Self::Foreign })
    }

    pub fn instance(&self) -> Option<&Instance> {
        match self {
            Self::Known { instance, .. } => Some(instance),
            _ => None,
        }
    }

    /// Our `instance` annotation would apply to this Node, and it has no valid one.
    pub fn lacks_annotation(&self) -> bool {
        matches!(self, Self::Adoptable | Self::Known { source: Source::CsiAnnotation | Source::Name, .. })
    }
}

fn adopted_placement(clues: &Clues) -> Option<(Placement, Source)> {
    if let Some(recorded) = clues.annotations.get(keys::INSTANCE) {
        // On a new machine the weaker clues below are as stale as the annotation.
        let recorded_uuid = clues.annotations.get(keys::SYSTEM_UUID)?;
        let same_machine = recorded_uuid.eq_ignore_ascii_case(clues.system_uuid);
        return Some((Placement::parse(recorded).filter(|_| same_machine)?, Source::Annotation));
    }
    let from_csi = || {
        let ids: BTreeMap<String, String> = serde_json::from_str(clues.annotations.get(CSI_NODE_IDS)?).ok()?;
        Some((InstanceId::parse(ids.get(EBS_DRIVER)?)?, Source::CsiAnnotation))
    };
    let from_name = || Some((InstanceId::parse(clues.name.split('.').next()?)?, Source::Name));
    from_csi().or_else(from_name).map(|(id, source)| (Placement { id, zone: None }, source))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::{region, seeded};

    const ID: &str = "i-0a1b2c3d4e5f60718";
    const OTHER: &str = "i-0fffffffffffffff1";

    fn identify(name: &str, provider_id: &str, annotations: &[(&str, &str)], adopt: bool) -> Identity {
        let annotations = annotations.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect();
        let clues = Clues { name, provider_id, annotations: &annotations, system_uuid: "ec2-1", region_label: None };
        Identity::of(&clues, adopt, Some(&region("us-east-1")))
    }

    fn summary(identity: &Identity) -> String {
        match identity {
            Identity::Known { instance, source, region_guessed } => {
                format!("{} {} {source:?} guessed={region_guessed}", instance.id, instance.region)
            }
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn every_aws_provider_id_form_names_its_instance() {
        for (prefix, region, guessed) in [
            ("aws:///eu-west-1a/", "eu-west-1", false),
            ("aws://eu-west-1a/", "eu-west-1", false),
            ("aws:///eu-west-1/", "eu-west-1", false),
            ("aws:///us-west-2-lax-1a/", "us-west-2", false),
            ("aws:///use1-az1/", "us-east-1", true),
            ("aws:////", "us-east-1", true),
            ("aws:///", "us-east-1", true),
            ("aws://", "us-east-1", true),
            ("", "us-east-1", true),
        ] {
            for id in [ID, "i-0a1b2c3d"] {
                let found = identify("n", &format!("{prefix}{id}"), &[], false);
                assert_eq!(summary(&found), format!("{id} {region} ProviderId guessed={guessed}"));
            }
        }
    }

    #[test]
    fn an_upper_case_id_is_asked_for_as_ec2_spells_it() {
        let found = identify("n", "aws:///us-east-1a/i-0A1B2C3D", &[], false);
        assert_eq!(found.instance().unwrap().id.as_str(), "i-0a1b2c3d");
    }

    #[test]
    fn the_region_label_serves_only_when_no_zone_is_named() {
        let (label, annotations) = (region("ap-south-1"), BTreeMap::new());
        for (prefix, expected) in [("aws:////", "ap-south-1"), ("aws:///eu-west-1a/", "eu-west-1")] {
            let provider_id = format!("{prefix}{ID}");
            let clues = Clues {
                name: "n",
                provider_id: &provider_id,
                annotations: &annotations,
                system_uuid: "",
                region_label: Some(&label),
            };
            let found = Identity::of(&clues, false, Some(&region("us-east-1")));
            assert_eq!(summary(&found), format!("{ID} {expected} ProviderId guessed=false"));
        }
    }

    #[test]
    fn other_provider_ids_are_never_ours_even_with_adoption() {
        for provider_id in [
            "aws:///us-east-1a/0123abcd/fargate-ip-10-0-0-1.ec2.internal",
            "aws:///usw2-az2/sagemaker/cluster/hyperpod-abc-i-0a1b2c3d4e5f60718",
            "aws:///us-east-1a/extra/i-0a1b2c3d4e5f60718",
            "aws:///us-east-1a/i-0a1b2c3d4e5f60718/",
            "aws:///us-east-1a/i-0a1b2c3d4",
            "aws:///us-east-1a/i-*",
            "eks-hybrid:///us-east-1/c/i-0a1b2c3d4e5f60718",
            "alicloud://i-0a1b2c3d",
        ] {
            assert_eq!(identify(ID, provider_id, &[], true), Identity::Foreign, "{provider_id}");
        }
    }

    #[test]
    fn stock_nodes_are_identified_only_with_adoption_on() {
        for provider_id in ["", &format!("k3s://{ID}"), "rke2://n"] {
            assert_eq!(identify(ID, provider_id, &[], false), Identity::Adoptable);
            assert_eq!(summary(&identify(ID, provider_id, &[], true)), format!("{ID} us-east-1 Name guessed=true"));
        }
    }

    #[test]
    fn adoption_prefers_our_annotation_then_the_csi_driver_then_the_name() {
        let recorded = format!("aws:///eu-west-1b/{ID}");
        let csi = format!(r#"{{"efs.csi.aws.com":"x","{EBS_DRIVER}":"{OTHER}"}}"#);
        let all = [(CSI_NODE_IDS, csi.as_str()), (keys::INSTANCE, &recorded), (keys::SYSTEM_UUID, "EC2-1")];
        let found = |annotations| summary(&identify("i-0000000a.ec2.internal", "", annotations, true));
        assert_eq!(found(&all), format!("{ID} eu-west-1 Annotation guessed=false"));
        assert_eq!(found(&all[..1]), format!("{OTHER} us-east-1 CsiAnnotation guessed=true"));
        assert_eq!(found(&[(CSI_NODE_IDS, "{")]), "i-0000000a us-east-1 Name guessed=true");
        assert_eq!(identify("web-i-0000000a", "", &[], true), Identity::Adoptable);
        assert_eq!(identify("i-0000000a-web", "", &[], true), Identity::Adoptable);
    }

    #[test]
    fn a_changed_system_uuid_voids_every_clue() {
        let annotations = [(keys::INSTANCE, ID), (keys::SYSTEM_UUID, "ec2-old")];
        assert_eq!(identify(ID, "", &annotations, true), Identity::Adoptable);
        assert_eq!(identify(ID, "", &annotations[..1], true), Identity::Adoptable);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_id_is_only_ever_the_whole_last_segment(text in "(aws:)?/{0,5}[a-z0-9/.-]{0,12}i-[0-9a-f]{7,9}[a-z/]?") {
            if let Some(found) = Placement::parse(&text) {
                prop_assert_eq!(text.rsplit('/').next(), Some(found.id.as_str()));
            }
        }

        #[test]
        fn what_we_record_reads_back(zone in "(us|eu|cn|us-gov)-[a-z]{4}-[1-9]([a-f]|-lax-1a)?", id in "i-[0-9a-f]{17}") {
            let instance = Placement::parse(&format!("aws://{zone}/{id}")).unwrap().locate(None).unwrap();
            let again = Placement::parse(&Placement::format(&instance)).unwrap().locate(None);
            prop_assert_eq!(again, Some(instance));
        }
    }
}
